// An extension on LibTorch's stable ABI.
#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

static __global__ void relu_kernel(const float* x, float* y, int64_t n) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    y[i] = x[i] < 0 ? 0 : x[i];
  }
}

static Tensor relu(const Tensor& self) {
  STD_TORCH_CHECK(self.is_cuda() && self.device().type() == torch::headeronly::DeviceType::CUDA);
  STD_TORCH_CHECK(self.is_contiguous(), "unsupported: strides");
  const torch::stable::accelerator::DeviceGuard guard(self.get_device_index());
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(self.get_device_index(), &stream));
  Tensor y = torch::stable::empty_like(self);
  relu_kernel<<<4, 64, 0, static_cast<cudaStream_t>(stream)>>>(self.const_data_ptr<float>(),
                                                               y.mutable_data_ptr<float>(), self.numel());
  return y;
}

STABLE_TORCH_LIBRARY(stable, m) { m.def("relu(Tensor self) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(stable, CUDA, m) { m.impl("relu", TORCH_BOX(&relu)); }
