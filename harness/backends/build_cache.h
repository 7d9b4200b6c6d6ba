// Keeps what is built from users' sources, in $CROSSREF_CACHE or else ~/.cache/crossref.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace crossref::harness {

using Words = std::vector<std::string>;

/// Builds `product`. The build may use the rest of that file's folder, which is removed afterwards. Returns
/// the files that it read, whose contents decide whether the product can be reused.
using Build = std::function<Words(const std::filesystem::path& product)>;

/// Describes what a build would see now, for example by the preprocessor's output. The files that the last
/// build read are not enough, because a new header may come earlier on the search path.
using SourceView = std::function<std::string()>;

/// The file that `build` makes. It runs only if this recipe has not been built from the present view and
/// contents of its files. Of several processes that want the same thing, one builds it and the others wait.
std::filesystem::path cached(const Words& recipe, const std::string& file_name, const SourceView& view,
                             const Build& build);

/// The files that a compiler's -MF output lists.
Words read_dependencies(const std::filesystem::path& depfile);

/// Throws InputError if the file cannot be read.
std::string read_whole(const std::filesystem::path& file);

/// Text for a recipe, which changes whenever the file is replaced.
std::string identity(const std::filesystem::path& file);

}  // namespace crossref::harness
