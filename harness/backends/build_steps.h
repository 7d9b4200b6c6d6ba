// What the builds for the simulator and for real GPUs have in common.
#pragma once

#include <filesystem>
#include <functional>

#include "base/subprocess.h"
#include "harness/backends/build_cache.h"
#include "harness/backends/build_tools.h"
#include "harness/backends/sources.h"

namespace crossref::harness {

/// Returns the sources with absolute paths. Throws InputError for a missing file or folder, or a file that is
/// not source code.
Sources checked(const Sources& sources);

/// Whether it is for the GPU's compiler, by its extension.
bool is_gpu_source(const std::filesystem::path& file);

/// The user's -I and -D, and what PyTorch's own build of an extension defines.
Words user_flags(const Sources& sources);
/// The macros by which PyTorch's build of an extension removes operators and conversions of the half types.
Words half_type_flags(bool for_hip);
/// The include flags for LibTorch, preceded by stand-ins for the headers that would need Python.
Words torch_include_flags(const std::filesystem::path& headers);
/// Those of LibTorch's `libraries` that exist, and where to find them at run time.
Words torch_link_flags(const Words& libraries);

/// The part of a recipe that changes with the compiler, even behind a wrapper script, and with the
/// environment variables that give it flags.
Words compiler_recipe(const std::string& compiler);

/// For a SourceView: a digest of what each of the commands prints. They run at the same time, and may fail.
std::string digest_of_outputs(const std::vector<Words>& commands);

/// Compiles the files at the same time, each by `compile(file, stem)`, which writes STEM.o and STEM.d. Then
/// runs `link` with the objects at its front. Returns the files that were read.
Words compile_and_link(const Sources& sources, const std::string& backend,
                       const std::filesystem::path& product,
                       const std::function<void(const std::string& file, const std::string& stem)>& compile,
                       const Words& link);

}  // namespace crossref::harness
