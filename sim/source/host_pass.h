// nvcc and hipcc preprocess a file twice, and define __CUDA_ARCH__ or __HIP_DEVICE_COMPILE__ only for the
// device. The simulator compiles it once, so each function must get the body that its side would see.
#pragma once

#include <string>
#include <string_view>

namespace crossref::sim {

/// The device's preprocessed text, in which the user's host functions have the bodies that they have in the
/// host's. A `__host__ __device__` function has both, and chooses when it is called.
std::string with_host_bodies(std::string_view device_pass, std::string_view host_pass);

}  // namespace crossref::sim
