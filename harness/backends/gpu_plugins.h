// The plug-ins of the backends cuda and rocm: the fused kernels, and graph capture.
#pragma once

#include <string>

namespace crossref::harness {

/// They depend on the vendor's toolkit, so a wheel has none, and they are compiled into the user's cache on
/// first use. The backend goes without them if there is no nvcc or hipcc, if $CROSSREF_GPU_KERNELS is OFF,
/// or, with a warning, if they do not compile.
void load_gpu_plugins(const std::string& backend);

}  // namespace crossref::harness
