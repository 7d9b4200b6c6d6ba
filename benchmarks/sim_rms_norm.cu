// RMSNorm as it is commonly written: a block to a row, scalar loads, a shuffle reduction, two passes.
#include <cuda_runtime.h>

static __global__ void rms_norm(const float* x, const float* weight, float* y, int width) {
  __shared__ float partial[32];
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += x[i] * x[i];
  for (int d = warpSize / 2; d > 0; d /= 2) sum += __shfl_xor_sync(0xffffffff, sum, d);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < blockDim.x / warpSize; ++warp) sum += partial[warp];
  const float scale = rsqrtf(sum / width + 1e-6f);
  for (int i = threadIdx.x; i < width; i += blockDim.x) y[i] = x[i] * scale * weight[i];
}

__attribute__((visibility("default"))) void launch_rms_norm(const float* x, const float* weight, float* y,
                                                            int rows, int width, int threads) {
  rms_norm<<<rows, threads>>>(x, weight, y, width);
}
