// CUDA's mathematical functions and intrinsics. The fast forms, such as __expf, are as accurate as libm here.
#pragma once

#include <crossref_sim/types.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmath>
#include <limits>

// glibc declares these names, but does not define them.
#define __expf(x) ::expf(x)
#define __exp10f(x) ::exp10f(x)
#define __logf(x) ::logf(x)
#define __log2f(x) ::log2f(x)
#define __log10f(x) ::log10f(x)
#define __sinf(x) ::sinf(x)
#define __cosf(x) ::cosf(x)
#define __tanf(x) ::tanf(x)
#define __tanhf(x) ::tanhf(x)
#define __powf(x, y) ::powf(x, y)
#define __sincosf(x, s, c) ::crossref::sim::sine_and_cosine(x, s, c)

#define CUDART_INF_F __builtin_inff()
#define CUDART_INF __builtin_inf()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_NAN __builtin_nan("")
#define CUDART_PI_F 3.141592654f
#define CUDART_PI 3.1415926535897931
#define CUDART_L2E_F 1.442695041f
#define CUDART_LN2_F 0.693147181f
#define CUDART_SQRT_HALF_F 0.707106781f
#define CUDART_SQRT_TWO_F 1.414213562f
#define CUDART_SQRT_2OPI_F 0.797884561f
#define CUDART_MAX_NORMAL_F FLT_MAX

namespace crossref::sim {

CROSSREF_SIM_INLINE void sine_and_cosine(float x, float* sine, float* cosine) {
  *sine = ::sinf(x);
  *cosine = ::cosf(x);
}

CROSSREF_SIM_INLINE double widened(double x) { return x; }

/// Converts to an integer as a GPU does: it saturates. NaN becomes 0, or the top bit alone if either type has
/// 64 bits.
template <class Integer, class From>
CROSSREF_SIM_INLINE Integer saturate(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (whole != whole)
    return sizeof(Integer) == 8 || sizeof(From) == 8 ? Integer(1ULL << (8 * sizeof(Integer) - 1)) : 0;
  if (whole <= static_cast<double>(Limits::min())) return Limits::min();
  return whole >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Integer>(whole);
}

}  // namespace crossref::sim

#if !__GLIBC_PREREQ(2, 42)
inline float rsqrtf(float x) { return 1 / ::sqrtf(x); }
inline double rsqrt(double x) { return 1 / ::sqrt(x); }
#endif
#if !__GLIBC_PREREQ(2, 41)
inline double sinpi(double x) { return ::sin(M_PI * ::remainder(x, 2)); }
inline double cospi(double x) { return ::cos(M_PI * ::remainder(x, 2)); }
inline float sinpif(float x) { return sinpi(x); }
inline float cospif(float x) { return cospi(x); }
#endif
inline float rsqrt(float x) { return rsqrtf(x); }
inline float rcbrtf(float x) { return 1 / ::cbrtf(x); }
inline double normcdf(double x) { return ::erfc(-x * M_SQRT1_2) / 2; }
inline float normcdff(float x) { return normcdf(x); }
inline float fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return ::fminf(::fmaxf(x, 0), 1); }

/// As CUDA documents, the result is 0 for a divisor larger than 2^126.
inline float __fdividef(float x, float y) { return ::fabsf(y) > 0x1p126f ? x * ::copysignf(0, y) : x / y; }

#define CROSSREF_SIM_ROUNDED(letter, T)                   \
  inline T __##letter##add_rn(T a, T b) { return a + b; } \
  inline T __##letter##sub_rn(T a, T b) { return a - b; } \
  inline T __##letter##mul_rn(T a, T b) { return a * b; } \
  inline T __##letter##div_rn(T a, T b) { return a / b; } \
  inline T __##letter##rcp_rn(T a) { return 1 / a; }      \
  inline T __##letter##sqrt_rn(T a) { return std::sqrt(a); }
CROSSREF_SIM_ROUNDED(f, float)
CROSSREF_SIM_ROUNDED(d, double)
#undef CROSSREF_SIM_ROUNDED
inline float __frsqrt_rn(float a) { return rsqrt(static_cast<double>(a)); }
inline float __fmaf_rn(float a, float b, float c) { return ::fmaf(a, b, c); }
inline float __fmaf_ieee_rn(float a, float b, float c) { return ::fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return ::fma(a, b, c); }

#define CROSSREF_SIM_MIN_MAX(Result, A, B)                                 \
  constexpr Result min(A a, B b) { return (Result)b < (Result)a ? b : a; } \
  constexpr Result max(A a, B b) { return (Result)a < (Result)b ? b : a; }
#define CROSSREF_SIM_SIGNS(T)                              \
  CROSSREF_SIM_MIN_MAX(T, T, T)                            \
  CROSSREF_SIM_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  CROSSREF_SIM_MIN_MAX(unsigned T, T, unsigned T)          \
  CROSSREF_SIM_MIN_MAX(unsigned T, unsigned T, T)
CROSSREF_SIM_SIGNS(int)
CROSSREF_SIM_SIGNS(long)
CROSSREF_SIM_SIGNS(long long)
#undef CROSSREF_SIM_SIGNS
#undef CROSSREF_SIM_MIN_MAX

#define CROSSREF_SIM_MIN_MAX(Result, A, B)                                \
  inline Result min(A a, B b) { return std::fmin(Result(a), Result(b)); } \
  inline Result max(A a, B b) { return std::fmax(Result(a), Result(b)); }
CROSSREF_SIM_MIN_MAX(float, float, float)
CROSSREF_SIM_MIN_MAX(double, double, double)
CROSSREF_SIM_MIN_MAX(double, float, double)
CROSSREF_SIM_MIN_MAX(double, double, float)
#undef CROSSREF_SIM_MIN_MAX
constexpr unsigned umin(unsigned a, unsigned b) { return min(a, b); }
constexpr unsigned umax(unsigned a, unsigned b) { return max(a, b); }
constexpr long long llmin(long long a, long long b) { return min(a, b); }
constexpr long long llmax(long long a, long long b) { return max(a, b); }

#define CROSSREF_SIM_CAST(name, To, From) \
  constexpr To name(From x) { return crossref::sim::bits_as<To>(x); }
CROSSREF_SIM_CAST(__float_as_int, int, float)
CROSSREF_SIM_CAST(__float_as_uint, unsigned, float)
CROSSREF_SIM_CAST(__int_as_float, float, int)
CROSSREF_SIM_CAST(__uint_as_float, float, unsigned)
CROSSREF_SIM_CAST(__double_as_longlong, long long, double)
CROSSREF_SIM_CAST(__longlong_as_double, double, long long)
#undef CROSSREF_SIM_CAST

#define CROSSREF_SIM_TO_INTEGER(name, Integer, From)                                       \
  inline Integer name##_rn(From x) {                                                       \
    return crossref::sim::saturate<Integer, From>(::nearbyint(crossref::sim::widened(x))); \
  }                                                                                        \
  inline Integer name##_rz(From x) {                                                       \
    return crossref::sim::saturate<Integer, From>(::trunc(crossref::sim::widened(x)));     \
  }                                                                                        \
  inline Integer name##_rd(From x) {                                                       \
    return crossref::sim::saturate<Integer, From>(::floor(crossref::sim::widened(x)));     \
  }                                                                                        \
  inline Integer name##_ru(From x) {                                                       \
    return crossref::sim::saturate<Integer, From>(::ceil(crossref::sim::widened(x)));      \
  }
CROSSREF_SIM_TO_INTEGER(__float2int, int, float)
CROSSREF_SIM_TO_INTEGER(__float2uint, unsigned, float)
CROSSREF_SIM_TO_INTEGER(__float2ll, long long, float)
CROSSREF_SIM_TO_INTEGER(__float2ull, unsigned long long, float)
CROSSREF_SIM_TO_INTEGER(__double2int, int, double)
CROSSREF_SIM_TO_INTEGER(__double2uint, unsigned, double)
CROSSREF_SIM_TO_INTEGER(__double2ll, long long, double)
CROSSREF_SIM_TO_INTEGER(__double2ull, unsigned long long, double)
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline float __ll2float_rn(long long x) { return x; }
inline float __ull2float_rn(unsigned long long x) { return x; }
inline float __double2float_rn(double x) { return x; }
inline float __double2float_rz(double x) {
  const float nearest = x;
  return ::fabs(double(nearest)) > ::fabs(x) ? ::nextafterf(nearest, 0) : nearest;
}
inline float __double2float_rd(double x) {
  const float nearest = x;
  return nearest > x ? ::nextafterf(nearest, -HUGE_VALF) : nearest;
}
inline float __double2float_ru(double x) { return -__double2float_rd(-x); }
inline double __int2double_rn(int x) { return x; }
inline double __ll2double_rn(long long x) { return x; }

constexpr int __popc(unsigned x) { return __builtin_popcount(x); }
constexpr int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
constexpr int __ffs(int x) { return __builtin_ffs(x); }
constexpr int __ffsll(long long x) { return __builtin_ffsll(x); }
constexpr int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
constexpr int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
constexpr int __mulhi(int a, int b) { return static_cast<long long>(a) * b >> 32; }
constexpr unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }
constexpr unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
constexpr int __mul24(int a, int b) { return static_cast<long long>(a << 8 >> 8) * (b << 8 >> 8); }
constexpr unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }

constexpr unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

constexpr unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return picked;
}

constexpr unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) << (shift & 31) >> 32;
}
constexpr unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> (shift & 31);
}

constexpr int __dp4a(int a, int b, int sum) {
  for (int i = 0; i < 32; i += 8) sum += static_cast<int8_t>(a >> i) * static_cast<int8_t>(b >> i);
  return sum;
}
