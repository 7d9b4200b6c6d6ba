// The few things that ATen's ops need from the virtual GPU and from CUDA's runtime. They are looked up at run
// time, so that this folder compiles against a LibTorch for CPUs.
#pragma once

#include <c10/core/Device.h>

#include <string>

#include "sim/device/control.h"

namespace crossref::harness::virtual_aten {

const sim::DeviceControl& control();

/// PyTorch's current stream on that device, as a cudaStream_t.
void* current_stream(c10::Device device);

bool is_capturing(void* stream);

/// Such as 90 for an sm_90.
int compute_capability();

/// Throws the error that PyTorch makes of this CUDA status, unless it is 0.
void check_cuda(int status);

/// Records that `what` cannot be simulated, and throws.
[[noreturn]] void refuse(const std::string& what);

}  // namespace crossref::harness::virtual_aten
