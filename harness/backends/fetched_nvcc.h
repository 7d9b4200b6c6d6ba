// nvcc for a machine that has none. NVIDIA's packages are fetched from PyPI into crossref's cache when a
// build first needs them. $CROSSREF_FETCH_NVCC is `missing` (the default), `never`, or `always` to pass over
// an installed nvcc.
#pragma once

#include <filesystem>
#include <string>

#include "harness/backends/build_cache.h"

namespace crossref::harness {

/// The nvcc under CUDA_HOME, on PATH or in the usual place. Empty if there is none, or if it is not to be
/// used.
std::string installed_nvcc();

bool may_fetch_nvcc();

/// Returns its path, and says so on stderr if it has to fetch it. PyTorch's headers include those of cuBLAS
/// and other libraries, so if a word names PyTorch's include folder, it adds the ones that came with that
/// PyTorch. Throws InputError.
std::string fetch_nvcc(const Words& words);

/// A folder to use as CUDA_HOME, whose programs run `crossref --fetch-nvcc` only when there is something to
/// compile. Empty if it cannot be made.
std::filesystem::path lazy_cuda_home(const std::filesystem::path& prefix);

}  // namespace crossref::harness
