// A relu with the habit that its second argument names. LibTorch's stable ABI is quick to compile.
// FLOOR comes from --gpu-flag.
#include <cuda_runtime.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <cassert>

using torch::stable::Tensor;

enum Habit { sound, empty_grid, wild_write, asserts, skips_first, texture };

static __global__ void relu_kernel(const float* x, float* y, int n, int habit) {
  const int i = threadIdx.x;
  if (i >= n || (habit == skips_first && i == 0)) return;
  assert(habit != asserts);
  if (habit == texture) asm volatile("txq.width.b32 %0, [%1];" : "=r"(n) : "l"(x));  // is refused
  y[habit == wild_write ? i + 100000 : i] = x[i] < 0 ? FLOOR : x[i];
}

static Tensor relu(const Tensor& self, int64_t habit) {
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(self.get_device_index(), &stream));
  Tensor y = torch::stable::empty_like(self);
  const auto launch = [&](int blocks) {
    relu_kernel<<<blocks, 32, 0, static_cast<cudaStream_t>(stream)>>>(
        static_cast<const float*>(self.data_ptr()), static_cast<float*>(y.data_ptr()), self.numel(), habit);
  };
  launch(1);
  if (habit == empty_grid) launch(0);
  return y;
}

STABLE_TORCH_LIBRARY(habits, m) { m.def("relu(Tensor self, int habit=0) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(habits, CUDA, m) { m.impl("relu", TORCH_BOX(&relu)); }
