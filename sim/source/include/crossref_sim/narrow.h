// The 16-bit floating types, with the intrinsics that float16 and bfloat16 share.
#pragma once

#include <crossref_sim/atomics.h>
#include <crossref_sim/math.h>

// The formats are global, as CUDA's types are, so that argument-dependent lookup finds the intrinsics.
struct CrossrefBinary16 {
  static CROSSREF_SIM_INLINE float widen(std::uint16_t bits) {
    const std::uint32_t rest = std::uint32_t(bits & 0x7fff) << 13;
    float size = crossref::sim::bits_as<float>(rest + (112U << 23));
    if ((bits & 0x7c00) == 0) size = (bits & 0x3ff) * 0x1p-24f;
    if ((bits & 0x7c00) == 0x7c00) size = crossref::sim::bits_as<float>(rest | 0x7f800000);
    return crossref::sim::bits_as<float>(crossref::sim::bits_as<std::uint32_t>(size) |
                                         std::uint32_t(bits & 0x8000) << 16);
  }

  static CROSSREF_SIM_INLINE constexpr std::uint16_t narrow(float x) {
    const std::uint32_t sign = crossref::sim::bits_as<std::uint32_t>(x) >> 16 & 0x8000,
                        size = crossref::sim::bits_as<std::uint32_t>(x) & 0x7fffffff;
    if (size > 0x7f800000) return 0x7fff;
    if (size >= 0x47800000) return sign | 0x7c00;
    // Next to 0.5, floats are as far apart as float16's subnormals, so the addition rounds.
    if (size < 0x38800000)
      return sign |
             (crossref::sim::bits_as<std::uint32_t>(crossref::sim::bits_as<float>(size) + 0.5f) - 0x3f000000);
    return sign | (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  }
};

struct CrossrefBFloat16 {
  static CROSSREF_SIM_INLINE float widen(std::uint16_t bits) {
    return crossref::sim::bits_as<float>(std::uint32_t(bits) << 16);
  }

  static CROSSREF_SIM_INLINE constexpr std::uint16_t narrow(float x) {
    const auto bits = crossref::sim::bits_as<std::uint32_t>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

namespace crossref::sim {

/// Rounds to float, and sets the last bit if the result is inexact. That avoids a double rounding error
/// later.
CROSSREF_SIM_INLINE constexpr float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || x != x) return nearest;
  const bool away_from_zero = x > 0 ? nearest > x : nearest < x;
  return bits_as<float>((bits_as<std::uint32_t>(nearest) - away_from_zero) | 1);
}

template <class Format>
struct alignas(2) NarrowRaw {
  unsigned short x;
};

template <class Format>
struct alignas(4) NarrowPairRaw {
  unsigned short x, y;
};

// What macros such as __CUDA_NO_HALF_OPERATORS__ take away. These types may be precompiled before the macros
// are known, so they keep every member, and a use of one is rejected.
template <class Format>
inline constexpr bool lacks_conversions = false;
template <class Format>
inline constexpr bool lacks_operators = false;
template <class Format>
inline constexpr bool lacks_pair_operators = false;

#define CROSSREF_SIM_REQUIRE(what, F, instead)                                         \
  static_assert(!lacks_##what<F>,                                                      \
                "a macro such as __CUDA_NO_HALF_OPERATORS__ or _CONVERSIONS__, which " \
                "PyTorch defines for extensions, removes this: call " instead)

template <class Format>
struct alignas(2) Narrow {
  Narrow() = default;
  CROSSREF_SIM_INLINE constexpr Narrow(NarrowRaw<Format> raw) : bits_(raw.x) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  CROSSREF_SIM_INLINE constexpr Narrow(T x) : Narrow(nearest(x)) {
    CROSSREF_SIM_REQUIRE(conversions, Format, "an intrinsic such as __float2half");
  }

  template <class Other>
  CROSSREF_SIM_INLINE explicit Narrow(Narrow<Other> x) : Narrow(x.as_float()) {}

  CROSSREF_SIM_INLINE operator float() const {
    CROSSREF_SIM_REQUIRE(conversions, Format, "an intrinsic such as __half2float");
    return as_float();
  }
  CROSSREF_SIM_INLINE constexpr operator NarrowRaw<Format>() const { return {bits_}; }

  /// The simulator's own conversions, which no macro removes.
  template <class T>
  CROSSREF_SIM_INLINE static constexpr Narrow nearest(T x) {
    return NarrowRaw<Format>{
        Format::narrow(std::is_same_v<T, float> ? static_cast<float>(x) : round_to_odd(x))};
  }
  CROSSREF_SIM_INLINE float as_float() const { return Format::widen(bits_); }

 private:
  unsigned short bits_;
};

template <class Format>
struct alignas(4) NarrowPair {
  Narrow<Format> x, y;

  NarrowPair() = default;
  CROSSREF_SIM_INLINE constexpr NarrowPair(Narrow<Format> x, Narrow<Format> y) : x(x), y(y) {}
  CROSSREF_SIM_INLINE constexpr NarrowPair(NarrowPairRaw<Format> raw)
      : x(NarrowRaw<Format>{raw.x}), y(NarrowRaw<Format>{raw.y}) {}
  CROSSREF_SIM_INLINE constexpr operator NarrowPairRaw<Format>() const {
    return bits_as<NarrowPairRaw<Format>>(*this);
  }
};

// These are templates so that an extension's own operators take precedence.
#define CROSSREF_SIM_OPERATOR(op)                                                                          \
  template <class F>                                                                                       \
  CROSSREF_SIM_INLINE Narrow<F> operator op(Narrow<F> a, Narrow<F> b) {                                    \
    CROSSREF_SIM_REQUIRE(operators, F, "an intrinsic such as __hadd");                                     \
    return a.nearest(a.as_float() op b.as_float());                                                        \
  }                                                                                                        \
  template <class F>                                                                                       \
  CROSSREF_SIM_INLINE NarrowPair<F> operator op(NarrowPair<F> a, NarrowPair<F> b) {                        \
    CROSSREF_SIM_REQUIRE(pair_operators, F, "an intrinsic such as __hadd2");                               \
    return {a.x.nearest(a.x.as_float() op b.x.as_float()), a.y.nearest(a.y.as_float() op b.y.as_float())}; \
  }                                                                                                        \
  template <class F>                                                                                       \
  CROSSREF_SIM_INLINE Narrow<F>& operator op##=(Narrow<F>& a, std::type_identity_t<Narrow<F>> b) {         \
    return a = a op b;                                                                                     \
  }                                                                                                        \
  template <class F>                                                                                       \
  CROSSREF_SIM_INLINE NarrowPair<F>& operator op##=(NarrowPair<F>& a, NarrowPair<F> b) {                   \
    return a = a op b;                                                                                     \
  }
CROSSREF_SIM_OPERATOR(+)
CROSSREF_SIM_OPERATOR(-)
CROSSREF_SIM_OPERATOR(*)
CROSSREF_SIM_OPERATOR(/)
#undef CROSSREF_SIM_OPERATOR

#define CROSSREF_SIM_OPERATOR(op)                                     \
  template <class F>                                                  \
  CROSSREF_SIM_INLINE bool operator op(Narrow<F> a, Narrow<F> b) {    \
    CROSSREF_SIM_REQUIRE(operators, F, "an intrinsic such as __hlt"); \
    return a.as_float() op b.as_float();                              \
  }
CROSSREF_SIM_OPERATOR(==)
CROSSREF_SIM_OPERATOR(!=)
CROSSREF_SIM_OPERATOR(<)
CROSSREF_SIM_OPERATOR(<=)
CROSSREF_SIM_OPERATOR(>)
CROSSREF_SIM_OPERATOR(>=)
#undef CROSSREF_SIM_OPERATOR

template <class F>
CROSSREF_SIM_INLINE Narrow<F> operator-(Narrow<F> a) {
  CROSSREF_SIM_REQUIRE(operators, F, "__hneg");
  return a.nearest(-a.as_float());
}

template <class F>
CROSSREF_SIM_INLINE NarrowPair<F> operator-(NarrowPair<F> a) {
  CROSSREF_SIM_REQUIRE(pair_operators, F, "__hneg2");
  return {a.x.nearest(-a.x.as_float()), a.y.nearest(-a.y.as_float())};
}

template <class F>
CROSSREF_SIM_INLINE double widened(Narrow<F> x) {
  return x.as_float();
}

template <class F>
CROSSREF_SIM_INLINE Narrow<F> toward_zero(double x) {
  const auto nearest = Narrow<F>::nearest(x);
  const bool away = ::fabsf(nearest.as_float()) > ::fabs(x);
  return bits_as<Narrow<F>>(static_cast<std::uint16_t>(bits_as<std::uint16_t>(nearest) - away));
}

}  // namespace crossref::sim

#define CROSSREF_SIM_UNARY(one, two, T, Pair, formula) \
  CROSSREF_SIM_INLINE T one(T value) {                 \
    const float a = value.as_float();                  \
    return T::nearest(formula);                        \
  }                                                    \
  CROSSREF_SIM_INLINE Pair two(Pair a) { return {one(a.x), one(a.y)}; }

#define CROSSREF_SIM_BINARY(one, two, T, Pair, formula)    \
  CROSSREF_SIM_INLINE T one(T left, T right) {             \
    const float a = left.as_float(), b = right.as_float(); \
    return T::nearest(formula);                            \
  }                                                        \
  CROSSREF_SIM_INLINE Pair two(Pair a, Pair b) { return {one(a.x, b.x), one(a.y, b.y)}; }

#define CROSSREF_SIM_COMPARISON(name, T, Pair, formula)                        \
  CROSSREF_SIM_INLINE bool __h##name(T left, T right) {                        \
    const float a = left.as_float(), b = right.as_float();                     \
    return formula;                                                            \
  }                                                                            \
  CROSSREF_SIM_INLINE Pair __h##name##2(Pair a, Pair b) {                      \
    return {T::nearest(__h##name(a.x, b.x)), T::nearest(__h##name(a.y, b.y))}; \
  }                                                                            \
  CROSSREF_SIM_INLINE bool __hb##name##2(Pair a, Pair b) {                     \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                         \
  }

#define CROSSREF_SIM_FUSED(one, two, T, Pair, finish)                    \
  CROSSREF_SIM_INLINE T one(T x, T y, T z) {                             \
    const double a = double(x.as_float()) * y.as_float() + z.as_float(); \
    return T::nearest(finish);                                           \
  }                                                                      \
  CROSSREF_SIM_INLINE Pair two(Pair a, Pair b, Pair c) { return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)}; }

/// `name` is the type as the intrinsics spell it: half or bfloat16.
#define CROSSREF_SIM_NARROW_INTRINSICS(name, F, T, Pair)                                                  \
  CROSSREF_SIM_INLINE float __##name##2float(T a) { return a.as_float(); }                                \
  CROSSREF_SIM_INLINE T __float2##name(float a) { return T::nearest(a); }                                 \
  CROSSREF_SIM_INLINE T __float2##name##_rn(float a) { return T::nearest(a); }                            \
  CROSSREF_SIM_INLINE T __float2##name##_rz(float a) { return crossref::sim::toward_zero<F>(a); }         \
  CROSSREF_SIM_INLINE T __double2##name(double a) { return T::nearest(a); }                               \
  CROSSREF_SIM_INLINE T __int2##name##_rn(int a) { return T::nearest(a); }                                \
  CROSSREF_SIM_INLINE T __int2##name##_rz(int a) { return crossref::sim::toward_zero<F>(a); }             \
  CROSSREF_SIM_INLINE T __uint2##name##_rn(unsigned a) { return T::nearest(a); }                          \
  CROSSREF_SIM_INLINE T __short2##name##_rn(short a) { return T::nearest(a); }                            \
  CROSSREF_SIM_INLINE T __ushort2##name##_rn(unsigned short a) { return T::nearest(a); }                  \
  CROSSREF_SIM_INLINE T __ll2##name##_rn(long long a) { return T::nearest(a); }                           \
  CROSSREF_SIM_TO_INTEGER(__##name##2int, int, T)                                                         \
  CROSSREF_SIM_TO_INTEGER(__##name##2uint, unsigned, T)                                                   \
  CROSSREF_SIM_TO_INTEGER(__##name##2short, short, T)                                                     \
  CROSSREF_SIM_INLINE short __##name##_as_short(T a) { return crossref::sim::bits_as<short>(a); }         \
  CROSSREF_SIM_INLINE unsigned short __##name##_as_ushort(T a) { return __##name##_as_short(a); }         \
  CROSSREF_SIM_INLINE T __short_as_##name(short a) { return crossref::sim::bits_as<T>(a); }               \
  CROSSREF_SIM_INLINE T __ushort_as_##name(unsigned short a) { return crossref::sim::bits_as<T>(a); }     \
  CROSSREF_SIM_INLINE Pair make_##name##2(T x, T y) { return {x, y}; }                                    \
  CROSSREF_SIM_INLINE Pair __halves2##name##2(T x, T y) { return {x, y}; }                                \
  CROSSREF_SIM_INLINE Pair __##name##2##name##2(T a) { return {a, a}; }                                   \
  CROSSREF_SIM_INLINE Pair __float2##name##2_rn(float a) { return {T::nearest(a), T::nearest(a)}; }       \
  CROSSREF_SIM_INLINE Pair __floats2##name##2_rn(float x, float y) {                                      \
    return {T::nearest(x), T::nearest(y)};                                                                \
  }                                                                                                       \
  CROSSREF_SIM_INLINE Pair __float22##name##2_rn(float2 a) { return {T::nearest(a.x), T::nearest(a.y)}; } \
  CROSSREF_SIM_INLINE float2 __##name##22float2(Pair a) { return {a.x.as_float(), a.y.as_float()}; }      \
  CROSSREF_SIM_INLINE float __low2float(Pair a) { return a.x.as_float(); }                                \
  CROSSREF_SIM_INLINE float __high2float(Pair a) { return a.y.as_float(); }                               \
  CROSSREF_SIM_INLINE T __low2##name(Pair a) { return a.x; }                                              \
  CROSSREF_SIM_INLINE T __high2##name(Pair a) { return a.y; }                                             \
  CROSSREF_SIM_INLINE Pair __low2##name##2(Pair a) { return {a.x, a.x}; }                                 \
  CROSSREF_SIM_INLINE Pair __high2##name##2(Pair a) { return {a.y, a.y}; }                                \
  CROSSREF_SIM_INLINE Pair __lows2##name##2(Pair a, Pair b) { return {a.x, b.x}; }                        \
  CROSSREF_SIM_INLINE Pair __highs2##name##2(Pair a, Pair b) { return {a.y, b.y}; }                       \
  CROSSREF_SIM_INLINE Pair __lowhigh2highlow(Pair a) { return {a.y, a.x}; }                               \
  CROSSREF_SIM_INLINE bool __hisnan(T a) { return std::isnan(a.as_float()); }                             \
  CROSSREF_SIM_INLINE int __hisinf(T a) {                                                                 \
    return std::isinf(a.as_float()) ? (a.as_float() < 0 ? -1 : 1) : 0;                                    \
  }                                                                                                       \
  CROSSREF_SIM_BINARY(__hadd, __hadd2, T, Pair, a + b)                                                    \
  CROSSREF_SIM_BINARY(__hsub, __hsub2, T, Pair, a - b)                                                    \
  CROSSREF_SIM_BINARY(__hmul, __hmul2, T, Pair, a* b)                                                     \
  CROSSREF_SIM_BINARY(__hdiv, __h2div, T, Pair, a / b)                                                    \
  CROSSREF_SIM_BINARY(__hadd_rn, __hadd2_rn, T, Pair, a + b)                                              \
  CROSSREF_SIM_BINARY(__hsub_rn, __hsub2_rn, T, Pair, a - b)                                              \
  CROSSREF_SIM_BINARY(__hmul_rn, __hmul2_rn, T, Pair, a* b)                                               \
  CROSSREF_SIM_BINARY(__hadd_sat, __hadd2_sat, T, Pair, __saturatef(a + b))                               \
  CROSSREF_SIM_BINARY(__hmul_sat, __hmul2_sat, T, Pair, __saturatef(a* b))                                \
  CROSSREF_SIM_BINARY(__hmax, __hmax2, T, Pair, ::fmaxf(a, b))                                            \
  CROSSREF_SIM_BINARY(__hmin, __hmin2, T, Pair, ::fminf(a, b))                                            \
  CROSSREF_SIM_BINARY(__hmax_nan, __hmax2_nan, T, Pair, a != a || a > b ? a : b)                          \
  CROSSREF_SIM_BINARY(__hmin_nan, __hmin2_nan, T, Pair, a != a || a < b ? a : b)                          \
  CROSSREF_SIM_COMPARISON(eq, T, Pair, a == b)                                                            \
  CROSSREF_SIM_COMPARISON(ne, T, Pair, a<b || a> b)                                                       \
  CROSSREF_SIM_COMPARISON(lt, T, Pair, a < b)                                                             \
  CROSSREF_SIM_COMPARISON(le, T, Pair, a <= b)                                                            \
  CROSSREF_SIM_COMPARISON(gt, T, Pair, a > b)                                                             \
  CROSSREF_SIM_COMPARISON(ge, T, Pair, a >= b)                                                            \
  CROSSREF_SIM_FUSED(__hfma, __hfma2, T, Pair, a)                                                         \
  CROSSREF_SIM_FUSED(__hfma_relu, __hfma2_relu, T, Pair, a < 0 ? 0 : a)                                   \
  CROSSREF_SIM_UNARY(__hneg, __hneg2, T, Pair, -a)                                                        \
  CROSSREF_SIM_UNARY(__habs, __habs2, T, Pair, ::fabsf(a))                                                \
  CROSSREF_SIM_UNARY(hexp, h2exp, T, Pair, ::expf(a))                                                     \
  CROSSREF_SIM_UNARY(hexp2, h2exp2, T, Pair, ::exp2f(a))                                                  \
  CROSSREF_SIM_UNARY(hexp10, h2exp10, T, Pair, ::exp10f(a))                                               \
  CROSSREF_SIM_UNARY(hlog, h2log, T, Pair, ::logf(a))                                                     \
  CROSSREF_SIM_UNARY(hlog2, h2log2, T, Pair, ::log2f(a))                                                  \
  CROSSREF_SIM_UNARY(hlog10, h2log10, T, Pair, ::log10f(a))                                               \
  CROSSREF_SIM_UNARY(hsqrt, h2sqrt, T, Pair, ::sqrtf(a))                                                  \
  CROSSREF_SIM_UNARY(hrsqrt, h2rsqrt, T, Pair, ::rsqrtf(a))                                               \
  CROSSREF_SIM_UNARY(hrcp, h2rcp, T, Pair, 1 / a)                                                         \
  CROSSREF_SIM_UNARY(hsin, h2sin, T, Pair, ::sinf(a))                                                     \
  CROSSREF_SIM_UNARY(hcos, h2cos, T, Pair, ::cosf(a))                                                     \
  CROSSREF_SIM_UNARY(htanh, h2tanh, T, Pair, ::tanhf(a))                                                  \
  CROSSREF_SIM_UNARY(hfloor, h2floor, T, Pair, ::floorf(a))                                               \
  CROSSREF_SIM_UNARY(hceil, h2ceil, T, Pair, ::ceilf(a))                                                  \
  CROSSREF_SIM_UNARY(htrunc, h2trunc, T, Pair, ::truncf(a))                                               \
  CROSSREF_SIM_UNARY(hrint, h2rint, T, Pair, ::nearbyintf(a))                                             \
  CROSSREF_SIM_ATOMIC_AS(atomicAdd, T, update, __hadd(old, value), true)                                  \
  CROSSREF_SIM_ATOMIC_AS(atomicAdd, Pair, update, __hadd2(old, value), true)
