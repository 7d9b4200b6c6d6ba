#pragma once

#ifdef USE_ROCM
#include <hipcub/hipcub.hpp>
#define SHUFFLE_XOR(value, bits) __shfl_xor(value, bits)
#else
#include <cub/cub.cuh>
#define SHUFFLE_XOR(value, bits) __shfl_xor_sync(0xffffffff, value, bits)
#endif

/// The largest value in the block, for every thread. `partial` has room for one value a warp.
template <int lanes>
__device__ __forceinline__ float block_max(float value, float* partial) {
#pragma unroll
  for (int bits = lanes / 2; bits > 0; bits /= 2) value = fmaxf(value, SHUFFLE_XOR(value, bits));
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
  __syncthreads();
  for (int warp = 0; warp < blockDim.x / warpSize; ++warp) value = fmaxf(value, partial[warp]);
  return value;
}
