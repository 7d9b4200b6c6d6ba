// Leaves CUDA's qualifiers in the preprocessed text, where the translator gives them their meaning.
// Whatever is precompiled must come before this.
#pragma once

#undef __global__
#undef __host__
#undef __device__
#undef __shared__
#undef __launch_bounds__
#define __global__ __global__
#define __host__ __host__
#define __device__ __device__
#define __shared__ __shared__
#define __launch_bounds__(...) __launch_bounds__(__VA_ARGS__)
