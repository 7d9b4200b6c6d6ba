// CUDA's qualifiers and vector types. This and the other look-alike headers are written from the CUDA and HIP
// programming guides, so that the simulator needs neither toolkit.
#pragma once

#include <crossref_sim/abi.h>

#include <type_traits>

// markers.h gives some of these a meaning.
#ifndef __global__
#define __global__
#define __host__
#define __device__
#define __shared__
#define __launch_bounds__(...)
#endif
#define __constant__
#define __managed__
#define __grid_constant__
#define __maxnreg__(...)
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(...) ((void)0)
// Kernels often pass one array as two __restrict__ pointers, which g++ would miscompile.
#define __restrict__

#define CROSSREF_SIM_INLINE inline __attribute__((always_inline))

#define CROSSREF_SIM_VECTORS(name, T)                                           \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                         \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

CROSSREF_SIM_VECTORS(char, signed char)
CROSSREF_SIM_VECTORS(uchar, unsigned char)
CROSSREF_SIM_VECTORS(short, short)
CROSSREF_SIM_VECTORS(ushort, unsigned short)
CROSSREF_SIM_VECTORS(int, int)
CROSSREF_SIM_VECTORS(uint, unsigned)
CROSSREF_SIM_VECTORS(long, long)
CROSSREF_SIM_VECTORS(ulong, unsigned long)
CROSSREF_SIM_VECTORS(longlong, long long)
CROSSREF_SIM_VECTORS(ulonglong, unsigned long long)
CROSSREF_SIM_VECTORS(float, float)
CROSSREF_SIM_VECTORS(double, double)
#undef CROSSREF_SIM_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

namespace crossref::sim {

template <class To, class From>
CROSSREF_SIM_INLINE constexpr To bits_as(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <std::size_t bytes>
using Unsigned =
    std::conditional_t<bytes == 1, std::uint8_t,
                       std::conditional_t<bytes == 2, std::uint16_t,
                                          std::conditional_t<bytes == 4, std::uint32_t, std::uint64_t>>>;

}  // namespace crossref::sim
