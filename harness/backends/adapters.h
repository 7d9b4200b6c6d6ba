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

}  // namespace crossref::harness
