// All that differs between CUDA and HIP, and how a kernel is launched.
#pragma once

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
// These need the runtime's header first.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#endif

#include <cmath>
#include <stdexcept>
#include <string>

#include "kernels/launch.h"

// AMD allows only 2^32 threads in a grid. Blocks loop over the remaining work, so any positive limit is
// correct. The simulator's build uses a small one to exercise those loops on small samples.
#ifndef FUSED_MAX_BLOCKS
#define FUSED_MAX_BLOCKS (1 << 20)
#endif

// Whether every target of this build has the instructions of tensor_cores.cuh. Only nvcc defines this list.
// It is in ascending order, and unlike __CUDA_ARCH__ it is the same for host and device code.
#define FUSED_FIRST(first, ...) first
#define FUSED_OLDEST(list) FUSED_FIRST(list, 0)
#ifdef __CUDA_ARCH_LIST__
#define FUSED_TENSOR_CORES (FUSED_OLDEST(__CUDA_ARCH_LIST__) >= 800)
#else
#define FUSED_TENSOR_CORES 0
#endif

#define FUSED_DEVICE __device__ __forceinline__

namespace fused {

#ifdef __HIPCC__
using BFloat16 = hip_bfloat16;
FUSED_DEVICE float widen(BFloat16 value) { return static_cast<float>(value); }
FUSED_DEVICE void narrow(float value, BFloat16& to) { to = BFloat16(value); }
FUSED_DEVICE float shuffle_xor(float value, int bits) { return __shfl_xor(value, bits); }

inline hipStream_t native(Stream stream) { return static_cast<hipStream_t>(stream.handle); }
inline const char* launch_error() {
  const hipError_t error = hipGetLastError();
  return error == hipSuccess ? nullptr : hipGetErrorString(error);
}
#else
using BFloat16 = __nv_bfloat16;
FUSED_DEVICE float widen(BFloat16 value) { return __bfloat162float(value); }
FUSED_DEVICE void narrow(float value, BFloat16& to) { to = __float2bfloat16_rn(value); }
FUSED_DEVICE float shuffle_xor(float value, int bits) { return __shfl_xor_sync(0xffffffff, value, bits); }

inline cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream.handle); }
inline const char* launch_error() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
#endif

FUSED_DEVICE float widen(float value) { return value; }
FUSED_DEVICE float widen(__half value) { return __half2float(value); }
FUSED_DEVICE float widen(bool value) { return value ? 1.0f : 0.0f; }
FUSED_DEVICE void narrow(float value, float& to) { to = value; }
FUSED_DEVICE void narrow(float value, __half& to) { to = __float2half_rn(value); }

/// Unlike fmaxf(value, 0), this keeps a NaN.
FUSED_DEVICE float relu(float value) { return value < 0 ? 0.0f : value; }

// Host code cannot know the warp's size, since one binary serves AMD devices of both kinds. So every block
// that shuffles is a multiple of the wider one, and device code reads `warpSize`.
constexpr int narrowest_warp = 32;
constexpr int widest_warp = 64;

__host__ FUSED_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class T>
__host__ FUSED_DEVICE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

/// The grid of a kernel whose blocks loop over `tiles` pieces of work.
inline unsigned blocks_for(int64_t tiles) {
  return static_cast<unsigned>(lesser<int64_t>(tiles, FUSED_MAX_BLOCKS));
}

/// Calls `visit(i)` for this thread's share of [0, count), in a grid of 1-d blocks.
template <class Visit>
FUSED_DEVICE void for_each_item(int64_t count, Visit visit) {
  const int64_t threads = static_cast<int64_t>(blockDim.x);
  for (int64_t i = blockIdx.x * threads + threadIdx.x; i < count; i += gridDim.x * threads) visit(i);
}

/// Calls `start` with a value of the element's type, and throws if the launch that it makes is refused.
template <class Start>
void launch_as(Element element, const char* kernel, Start start) {
  if (element == Element::float32) {
    start(float());
  } else if (element == Element::float16) {
    start(__half());
  } else {
    start(BFloat16());
  }
  if (const char* error = launch_error())
    throw std::runtime_error(std::string("fused::") + kernel + ": the launch failed: " + error);
}

}  // namespace fused
