// A softmax as a PyTorch extension would have it, and variants of it with one flaw each.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <torch/extension.h>

#include "reduce.cuh"

namespace {

enum class Flaw { none, race, overrun, lanes, ptx };

__device__ float widen(float x) { return x; }
__device__ float widen(at::Half x) { return __half2float(x); }
__device__ float widen(at::BFloat16 x) { return __bfloat162float(static_cast<__nv_bfloat16>(x)); }

template <class T, Flaw flaw>
__global__ void __launch_bounds__(THREADS)
    softmax_kernel(const T* __restrict__ x, T* __restrict__ y, int64_t width) {
  using Reduce = cub::BlockReduce<float, THREADS>;
  extern __shared__ float partial[];
  __shared__ typename Reduce::TempStorage storage;
  __shared__ float total;
  x += blockIdx.x * width;
  y += blockIdx.x * width;

  float most = -INFINITY;
  for (int64_t i = threadIdx.x; i < width + (flaw == Flaw::overrun); i += THREADS) {
    most = fmaxf(most, widen(x[i]));  // overrun
  }
  most = block_max < flaw == Flaw::lanes ? 32 : C10_WARP_SIZE > (most, partial);
  float sum = 0;
  for (int64_t i = threadIdx.x; i < width; i += THREADS) sum += __expf(widen(x[i]) - most);
  if constexpr (flaw == Flaw::ptx) asm("mov.f32 %0, %0;" : "+f"(sum));  // ptx
  sum = Reduce(storage).Sum(sum);
  if (threadIdx.x == 0) total = sum;
  if (flaw != Flaw::race) __syncthreads();
  const float divisor = total;  // race
  for (int64_t i = threadIdx.x; i < width; i += THREADS) y[i] = __expf(widen(x[i]) - most) / divisor;
}

template <Flaw flaw>
torch::Tensor softmax(const torch::Tensor& self, int64_t dim, bool half_to_float) {
  TORCH_CHECK(self.is_cuda() && self.device().type() == torch::kCUDA, "expected a CUDA tensor");
  TORCH_CHECK(!half_to_float, "unsupported: half_to_float");
  const at::cuda::OptionalCUDAGuard guard(at::device_of(self));
  const torch::Tensor x = torch::atleast_1d(self).transpose(dim, -1).contiguous();
  const torch::Tensor y = torch::empty(x.sizes(), x.options().device(torch::kCUDA));
  const size_t shared = THREADS / at::cuda::warp_size() * sizeof(float);
  const auto launch = [&]<class T>(const T*) {
    if (x.numel() == 0) return;
    softmax_kernel<T, flaw><<<x.numel() / x.size(-1), THREADS, shared, at::cuda::getCurrentCUDAStream()>>>(
        x.const_data_ptr<T>(), y.data_ptr<T>(), x.size(-1));
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  };
  if (x.scalar_type() == torch::kFloat) {
    launch(x.const_data_ptr<float>());
  } else {
    TORCH_CHECK(x.scalar_type() != torch::kDouble, "unsupported: float64");
    AT_DISPATCH_REDUCED_FLOATING_TYPES(x.scalar_type(), "softmax",
                                       [&] { launch(x.const_data_ptr<scalar_t>()); });
  }
  return y.transpose(dim, -1).contiguous().view(self.sizes());
}

}  // namespace

TORCH_LIBRARY_IMPL(mylib, CUDA, m) {
  m.impl("softmax", softmax<Flaw::none>);
  m.impl("race", softmax<Flaw::race>);
  m.impl("overrun", softmax<Flaw::overrun>);
  m.impl("ptx", softmax<Flaw::ptx>);
}

// For no device in particular, as `m.def("lanes", function)` would have it.
TORCH_LIBRARY_IMPL(mylib, CompositeImplicitAutograd, m) { m.impl("lanes", softmax<Flaw::lanes>); }
