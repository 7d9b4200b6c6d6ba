// Code that means one thing to g++ and another to a GPU's compiler, and host code around kernels.
#include <mma.h>

#include <array>
#include <climits>
#include <utility>

#include "tests/sim/specimen.cuh"

using namespace nvcuda;

namespace {

constexpr bool nvidia = warpSize == 32;

struct Packed {
  unsigned low : 8, high : 24;
};
struct Wide {
  int value;
  __device__ Wide operator<<(int count) const { return {value + count}; }
};

template <int bits>
__global__ void shift(long* y, int count) {
  y[0] = (1U << count) - 1;
  y[1] = -8 >> count + 1;
  y[2] = 0x80000000U >> count;
  y[3] = 1L << 2 * count;
  unsigned left = 3;
  signed char right = -64;
  left <<= count;
  right >>= count < 0 ? 0 : count;
  y[4] = left, y[5] = right;
  y[6] = (1U << bits) - 1;
  // These keep their meaning.
  std::pair<int, std::array<int, 2>> nested{1 << count - 30 << 1, {}};
  Packed packed{1, 0};
  packed.low <<= count / 16;
  y[7] = nested.first + packed.low + (Wide{1} << count).value + (1 < count >> count / 8);
}
SOUND(shifts_by_the_width_or_more) {
  const Array<long> y(8);
  shift<32><<<1, 1>>>(y, 32);
  constexpr long clamped[] = {UINT_MAX, -1, 0, 0, 0, -1, UINT_MAX, 46};
  constexpr long wrapped[] = {0, -4, 0x80000000, 1, 3, -64, 0, 46};
  return y.holds([&](int i) { return nvidia ? clamped[i] : wrapped[i]; });
}

template <class To, class From>
__global__ void convert(const From* x, To* y) {
  y[threadIdx.x] = x[threadIdx.x];
}

template <class To, class From>
bool converts(std::array<To, 6> wanted, To from_nan) {
  const From values[] = {-3.5, 300.5, 3e9, -3e9, 1e19, INFINITY, NAN};
  const Array<From> x(7);
  const Array<To> y(7);
  cudaMemcpy(x, values, sizeof values, cudaMemcpyHostToDevice);
  convert<To, From><<<1, 7>>>(x, y);
  return y.holds([&](int i) { return i < 6 ? wanted[i] : nvidia ? from_nan : 0; });
}

template <class From>
bool saturates() {
  constexpr unsigned nan = sizeof(From) == 8 ? 0x80000000 : 0;
  return converts<int, From>({-3, 300, INT_MAX, INT_MIN, INT_MAX, INT_MAX}, nan) &&
         converts<unsigned, From>({0, 300, 3000000000, 0, UINT_MAX, UINT_MAX}, nan) &&
         converts<long, From>({-3, 300, 3000000000, -3000000000, LONG_MAX, LONG_MAX}, LONG_MIN) &&
         converts<unsigned long, From>({0, 300, 3000000000, 0, From(1e19), ULONG_MAX}, 1UL << 63) &&
         converts<signed char, From>({-3, 44, -1, 0, -1, -1}, 0) &&
         converts<unsigned char, From>({0, 44, 0, 0, 255, 255}, 0) &&
         converts<unsigned short, From>({0, 300, 0x5e00, 0, 65535, 65535}, 0);
}
SOUND(conversions_to_integers_saturate) { return saturates<float>() && saturates<double>(); }

__global__ void convert_both_ways(const float* x, long* y) {
  const float v = *x;
  y[0] = unsigned(v), y[1] = long(v), y[2] = static_cast<unsigned char>(v), y[3] = int(v);
  y[4] = __float2ll_rn(NAN), y[5] = __float2int_rz(NAN);
}
SOUND(a_conversion_in_range_is_left_alone) {
  const Array<long> y(6);
  convert_both_ways<<<1, 1>>>(Floats(1, -7), y);
  return y.holds([](int i) { return std::array<long, 6>{0, -7, 0, -7, LONG_MIN, 0}[i]; });
}

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define SIDE 1
__device__ int only_for_the_device() { return SIDE; }
#else
#define SIDE 2
#endif

struct Sides {
  __host__ __device__ static int either() { return SIDE; }
  static int host() { return SIDE; }
};

template <class Lambda>
__global__ void report_sides(int* y, Lambda lambda) {
#if SIDE == 1
  *y = 100 * only_for_the_device() + 10 * Sides::either() + lambda();
#endif
}
SOUND(host_code_sees_no_architecture) {
  const Ints y(1);
  report_sides<<<1, 1>>>(y.data, [] __device__() { return SIDE; });
  return y[0] == 111 && SIDE == 2 && Sides::either() == 2 && Sides::host() == 2;
}

__device__ int symbol[2];

__global__ void through_shared(const int* pinned) {
  __shared__ int cells[2];
  const unsigned address = __cvta_generic_to_shared(cells);
  *static_cast<int*>(__cvta_shared_to_generic(address + sizeof(int))) = *pinned;
  symbol[1] = cells[1];
}
SOUND(pinned_memory_symbols_and_shared_addresses) {
  int *pinned = nullptr, result = 0;
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMallocHost(&pinned, sizeof(int));
  *pinned = 7;
  through_shared<<<1, 1, 0, stream>>>(pinned);
  cudaMemcpyFromSymbol(&result, symbol, sizeof result, sizeof(int));
  cudaFreeHost(pinned);
  return result == 7;
}

SOUND(copies_of_rows) {
  const Ints x(6, 0, 1), y(6, 9);
  cudaMemcpy2D(y, 2 * sizeof(int), x, 3 * sizeof(int), 2 * sizeof(int), 2, cudaMemcpyDeviceToDevice);
  cudaMemset2D(y + 1, 4 * sizeof(int), 0, sizeof(int), 2);
  return y.holds([](int i) { return std::array{0, 0, 3, 4, 9, 0}[i]; });
}

}  // namespace
