// Specimens that have tests of their own.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "tests/sim/specimen.cuh"

namespace {

#ifdef USE_ROCM
#define SHUFFLE_XOR(value, bits) __shfl_xor(value, bits)
#else
#define SHUFFLE_XOR(value, bits) __shfl_xor_sync(0xffffffff, value, bits)
#endif

struct Lanes {
  static __host__ int count() { return 0; }
  static __device__ constexpr int count() { return warpSize; }
};

template <int lanes>
__global__ void warp_sum(float* x) {
  float v = x[threadIdx.x];
  for (int d = lanes / 2; d > 0; d /= 2) v += SHUFFLE_XOR(v, d);
  x[threadIdx.x] = v;
}

template <int lanes>
bool sums_a_warp() {
  const Floats x = counting(warpSize);
  warp_sum<lanes><<<1, warpSize>>>(x);
  return x[0] == sum_to(warpSize);
}
SOUND(maskless_shuffle_of_any_width) { return sums_a_warp<Lanes::count()>(); }
SOUND(special_32_steps) { return sums_a_warp<32>(); }

template __global__ void warp_sum<2>(float*);

inline __device__ __forceinline__ int neighbour() { return 1; }
__global__ void swap_neighbours(float* x) {
  x[threadIdx.x] = __shfl_xor_sync(0xffffffffULL, x[threadIdx.x], neighbour());
}
SOUND(special_32_bit_mask) {
  const Floats x = counting(64);
  swap_neighbours<<<1, 64>>>(x);
  return x[62] == 64;
}

__global__ void count_threads(unsigned* count) { atomicAdd(count, 1); }
SOUND(special_huge_grid) {
  count_threads<<<1 << 30, 1024>>>(Array<unsigned>(1));
  return true;
}

__global__ void maybe_ptx(int* y, bool use_it) {
  asm volatile("" ::: "memory");
  *y = 1;
  if (use_it) asm volatile("mov.u32 %0, %%laneid;" : "=r"(*y));  // special_ptx
}
SOUND(special_ptx) {
  maybe_ptx<<<1, 1>>>(Ints(1), true);
  return true;
}
SOUND(ptx_that_is_not_reached) {
  const Ints y(1);
  maybe_ptx<<<1, 1>>>(y, false);
  return y[0] == 1;
}

__global__ void check_index(int index) {
  assert(index < 4);  // special_assertion
}
SOUND(special_assertion) {
  check_index<<<1, 1>>>(9);
  return true;
}

/// Every value survives a round trip, and each midpoint goes to the even neighbour, or to the nearer if
/// nudged.
template <class T>
bool rounds_to_nearest_even(unsigned short infinity) {
  const auto value = [](unsigned short bits) { return double(float(crossref::sim::bits_as<T>(bits))); };
  const auto bits_of = [](auto x) { return crossref::sim::bits_as<unsigned short>(T(x)); };
  for (unsigned short bits = 0; bits + 1 < infinity; ++bits) {
    const double middle = (value(bits) + value(bits + 1)) / 2;
    if (bits_of(float(value(bits))) != bits || bits_of(-float(middle)) != (0x8000 | (bits + bits % 2)) ||
        bits_of(middle * (1 + 0x1p-40)) != bits + 1 || bits_of(middle * (1 - 0x1p-40)) != bits) {
      return false;
    }
  }
  return bits_of(1e300) == infinity && std::isinf(value(infinity)) && std::isnan(float(T(NAN)));
}
SOUND(half_types_round_to_nearest_even) {
  return rounds_to_nearest_even<__half>(0x7c00) && rounds_to_nearest_even<__nv_bfloat16>(0x7f80) &&
         __half2float(__ushort_as_half(1)) == 0x1p-24f && __half2float(__ushort_as_half(0x7bff)) == 65504 &&
         __hisinf(__float2half(65520)) == 1 && float(__float2half_rz(65520)) == 65504 &&
         __high2float(__hfma2(__floats2half2_rn(1, 2), __float2half2_rn(3), __float2half2_rn(0.5f))) == 6.5f;
}

}  // namespace
