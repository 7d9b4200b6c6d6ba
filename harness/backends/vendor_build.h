// Builds GPU source with the vendor's compiler, for the backends cuda, rocm and simcuda.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "harness/backends/sources.h"

namespace crossref::harness {

enum class GpuCompiler { nvcc, hipcc };
enum class GpuTarget : uint8_t { cuda, rocm, simcuda };

std::string backend_of(GpuTarget target);

constexpr GpuCompiler compiler_for(GpuTarget target) {
  return target == GpuTarget::rocm ? GpuCompiler::hipcc : GpuCompiler::nvcc;
}

/// Looks under CUDA_HOME or ROCM_PATH, on PATH, and in the usual place, and then fetches nvcc if this process
/// has CUDA 13. Empty if there is none.
std::string find_gpu_compiler(GpuCompiler which);

/// Returns the built library, from the cache if the sources and their headers are unchanged. `shipped` is
/// lib/crossref. For simcuda it holds PTX only. Otherwise it is built for $CROSSREF_GPU_ARCH (such as
/// sm_90 or gfx942), or else for this machine's GPUs. Throws InputError if there is no nvcc or hipcc, or if
/// the source does not compile.
std::filesystem::path build_for_device(const Sources& sources, GpuTarget target,
                                       const std::filesystem::path& shipped);

/// The same for crossref's own sources, which include no LibTorch. Loading the result also loads the library
/// `bindings`, and defines the functions that it leaves undefined.
std::filesystem::path build_bare_kernels(const Sources& sources, GpuTarget target,
                                         const std::filesystem::path& bindings);

}  // namespace crossref::harness
