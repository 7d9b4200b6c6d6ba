// Host kernels for the ops that exist only on CUDA, or whose CUDA kernels take or give other dtypes or
// layouts than the CPU's.
#pragma once

#include "harness/torch/virtual/host_call.h"

namespace crossref::harness::virtual_aten {

/// Each serves every overload of the op of that base name.
using HostKernels = std::map<std::string_view, HostKernel>;

HostKernels attention_kernels();
HostKernels layer_kernels();
HostKernels recurrent_kernels();
HostKernels scaled_product_kernels();

/// A tensor of 16-bit floats in float32, in which CUDA's kernels compute. Any other is returned as it is.
inline at::Tensor widened(const at::Tensor& tensor) {
  return tensor.defined() && at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

/// `tensor` in the dtype of `model`, if both are defined.
inline at::Tensor in_dtype_of(const at::Tensor& model, const at::Tensor& tensor) {
  return tensor.defined() && model.defined() ? tensor.to(model.scalar_type()) : tensor;
}

}  // namespace crossref::harness::virtual_aten
