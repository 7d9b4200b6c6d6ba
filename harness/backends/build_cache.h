// Keeps what is built from users' sources, in $CROSSREF_CACHE or else ~/.cache/crossref.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace crossref::harness {

using Words = std::vector<std::string>;

/// Makes `product`, in a folder that is otherwise its own to use and is then removed. Returns the files that
/// it read, whose contents decide whether the product can be used again.
using Build = std::function<Words(const std::filesystem::path& product)>;

/// What a build would be given now, such as the preprocessor's output. The files that the last build read do
/// not tell that: a new header may come first on the search path.
using SourceView = std::function<std::string()>;

/// The file that `build` makes. It runs only if this recipe has not been built from the present view and
/// contents of its files. Of several processes that want the same thing, one builds it and the others wait.
std::filesystem::path cached(const Words& recipe, const std::string& file_name, const SourceView& view,
                             const Build& build);

/// The files that a compiler's -MF output lists.
Words read_dependencies(const std::filesystem::path& depfile);

/// Throws InputError if the file cannot be read.
std::string read_whole(const std::filesystem::path& file);

/// Text that changes when the file is replaced, for a recipe.
std::string identity(const std::filesystem::path& file);

}  // namespace crossref::harness
