// Chooses the adapter for a LibTorch, and compiles one if the installation has none that fits.
//
// LibTorch's C++ ABI changes with each release, so all code that includes its headers is in an adapter: a
// folder lib/crossref/torch-RELEASE, whose file `releases` lists the releases that it serves. The program,
// the Python package and find_package(crossref) all choose through find_adapter().
#pragma once

#include <filesystem>
#include <string>

#include "harness/backends/build_cache.h"
#include "harness/backends/torch_release.h"

namespace crossref::harness {

/// The adapter's folder, in `prefix` or else in the user's cache. Throws InputError if it cannot be compiled.
std::filesystem::path find_adapter(const std::filesystem::path& prefix, const ChosenTorch& torch);

/// Throws InputError unless the adapter in that folder serves the LibTorch in `torch_lib`.
void require_adapter_for(const std::filesystem::path& adapter, const std::filesystem::path& torch_lib);

/// Whether `prefix` has the sources that build_shipped_sources() needs. A build folder has none.
bool has_shipped_sources(const std::filesystem::path& prefix);

struct ShippedBuild {
  std::string what;    ///< For the progress line and for errors, such as "the adapter for PyTorch 2.17.0".
  Words options = {};  ///< For CMake. cmake/Standalone.cmake describes them.
  Words recipe = {};   ///< Whatever else must lead to a new build when it changes.
};

/// Builds the CMake project that is installed with crossref, unless the user's cache has the result. Of
/// several processes, one builds and the others wait. Returns the result's lib/crossref/torch-RELEASE.
std::filesystem::path build_shipped_sources(const std::filesystem::path& prefix, const ChosenTorch& torch,
                                            const ShippedBuild& build);

}  // namespace crossref::harness
