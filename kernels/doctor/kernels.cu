// The two kernels of `crossref doctor`, for contiguous float32. One thread negates one element. The faulty
// kernel is off by one, so its last thread reads past the end of the input.
#include <cuda_runtime.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#ifdef __HIPCC__
using Stream = hipStream_t;
#else
using Stream = cudaStream_t;
#endif

extern "C" AOTITorchError aoti_torch_get_current_cuda_stream(int32_t device, void** stream);

namespace {

using torch::stable::Tensor;

__global__ void negate(const float* x, float* y, int64_t count, int shift) {
  const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = -x[i + shift];
}

Tensor launch(const Tensor& self, int shift) {
  constexpr int threads = 128;
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(self.get_device_index(), &stream));
  Tensor result = torch::stable::empty_like(self);
  const auto blocks = static_cast<unsigned>((self.numel() + threads - 1) / threads);
  negate<<<blocks, threads, 0, static_cast<Stream>(stream)>>>(static_cast<const float*>(self.data_ptr()),
                                                              static_cast<float*>(result.data_ptr()),
                                                              self.numel(), shift);
  return result;
}

Tensor sound_neg(const Tensor& self) { return launch(self, 0); }
Tensor faulty_neg(const Tensor& self) { return launch(self, 1); }

}  // namespace

STABLE_TORCH_LIBRARY(doctor, library) {
  library.def("sound_neg(Tensor self) -> Tensor");
  library.def("faulty_neg(Tensor self) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(doctor, CUDA, library) {
  library.impl("sound_neg", TORCH_BOX(&sound_neg));
  library.impl("faulty_neg", TORCH_BOX(&faulty_neg));
}
