// Builds a user's GPU source with the vendor's compiler, for the backends cuda and rocm.
#pragma once

#include <filesystem>

#include "harness/backends/sources.h"

namespace crossref::harness {

enum class GpuCompiler { nvcc, hipcc };

/// Looks under CUDA_HOME or ROCM_PATH, on PATH, and in the usual place. Empty if there is none.
std::string find_gpu_compiler(GpuCompiler which);

/// Returns the built library, from the cache if the sources and their headers are unchanged. `shipped` is
/// lib/crossref. It is built for $CROSSREF_GPU_ARCH (such as sm_90 or gfx942), or else for this machine's
/// GPUs. Throws InputError if there is no nvcc or hipcc, or if the source does not compile.
std::filesystem::path build_for_device(const Sources& sources, GpuCompiler which,
                                       const std::filesystem::path& shipped);

}  // namespace crossref::harness
