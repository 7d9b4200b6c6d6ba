// The fused kernels of the backends cuda, rocm and simcuda.
#pragma once

#include "harness/backends/vendor_build.h"

namespace crossref::harness {

/// Compiles them into the user's cache on first use, since they depend on the vendor's toolkit, and loads
/// them. It does nothing if there is no nvcc or hipcc, or if $CROSSREF_GPU_KERNELS is OFF, and only warns if
/// they do not compile.
void load_fused_kernels(GpuTarget target);

}  // namespace crossref::harness
