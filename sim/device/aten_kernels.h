// PyTorch's wheels hold no PTX, so a library of the adapter, harness/torch/virtual, takes over ATen's CUDA
// kernels.
#pragma once

namespace crossref::sim::device {

/// Loads that library, once, if the process has LibTorch's CUDA kernels and launches are not being dropped.
/// Call it without the lock, since the adapter may have to be compiled first.
void replace_aten_kernels();

}  // namespace crossref::sim::device
