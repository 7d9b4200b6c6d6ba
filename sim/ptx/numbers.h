// Floating-point formats and rounding, as a GPU has them. The inline functions have no branches or calls, so
// that loops over them are vectorized.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace crossref::sim::ptx {

enum class Rounding : std::uint8_t { nearest, zero, down, up, away };

struct Format {
  int exponent_bits, fraction_bits;
};

/// The bits of the value in that format, rounded once.
std::uint64_t rounded_to(Format format, long double value, Rounding rounding);

double rounded_to_integer(double value, Rounding rounding);

enum class Arithmetic : std::uint8_t { fma, divide, root };

/// a * b + c, a / b, or the square root of a. T is float or double.
template <class T>
T with_rounding(Arithmetic operation, T a, T b, T c, Rounding rounding);

/// A GPU's single-precision arithmetic gives only one NaN.
inline float canonical(float value) { return std::isnan(value) ? std::bit_cast<float>(0x7fffffffU) : value; }
inline double canonical(double value) { return value; }

inline float flushed(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits & 0x7f800000U) == 0 ? bits & 0x80000000U : bits);
}

inline float from_bfloat16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline std::uint32_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

inline float from_float16(std::uint32_t bits) {
  const std::uint32_t shifted = (bits & 0x7fffU) << 13;
  const std::uint32_t rebiased = shifted + (112U << 23);
  const auto subnormal =
      std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(bits & 0x3ffU)) * 0x1p-24F);
  const std::uint32_t magnitude = shifted >= 0x7c00U << 13 ? shifted | 0x7f800000U
                                  : shifted < 0x400U << 13 ? subnormal
                                                           : rebiased;
  return std::bit_cast<float>(magnitude | (bits & 0x8000U) << 16);
}

inline std::uint32_t to_float16(float value) {
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value), magnitude = bits & 0x7fffffffU;
  const std::uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13;
  // The last bit of a float near 0.5 has the weight of that of a subnormal float16.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
  const std::uint32_t rounded = magnitude >= 143U << 23  ? 0x7c00U
                                : magnitude < 113U << 23 ? subnormal
                                                         : normal;
  return std::isnan(value) ? 0x7fffU : rounded | (bits >> 16 & 0x8000U);
}

/// e4m3 has no infinities, and its only NaNs are the codes with every bit but the sign set.
inline float from_e4m3(std::uint32_t bits) {
  return from_float16((bits & 0x7fU) == 0x7f ? 0x7fffU : (bits & 0x80U) << 8 | (bits & 0x7fU) << 7) * 0x1p8F;
}

inline float from_e5m2(std::uint32_t bits) { return from_float16(bits << 8); }

/// Rounds to the nearest finite value of e4m3 or e5m2.
template <int fraction_bits>
std::uint32_t to_float8(float value) {
  constexpr std::uint32_t dropped = 23 - fraction_bits, rebias = fraction_bits == 3 ? 120 : 112,
                          largest = fraction_bits == 3 ? 0x7e : 0x7b;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value), magnitude = bits & 0x7fffffffU;
  const std::uint32_t normal =
      (magnitude - (rebias << 23) + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
  // The last bit of this float has the weight of that of a subnormal float8.
  constexpr std::uint32_t lift = (rebias + 1 + dropped) << 23;
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(lift)) - lift;
  const std::uint32_t rounded = magnitude < (rebias + 1) << 23 ? subnormal
                                : normal < largest             ? normal
                                                               : largest;
  return std::isnan(value) ? 0x7fU : rounded | (bits >> 24 & 0x80U);
}

/// a * b + c as a float next to the exact value, and whether that value is larger or smaller in magnitude.
struct NearFma {
  std::uint32_t bits, is_larger, is_smaller;
};

inline NearFma near_fma(float a, float b, float c) {
  const double product = double{a} * b, sum = product + c, part = sum - product;
  const double lost = (product - (sum - part)) + (c - part);
  const auto near = static_cast<float>(sum);
  const double side = ((sum - near) + lost) * sum;
  return {std::bit_cast<std::uint32_t>(near), static_cast<std::uint32_t>(side > 0),
          static_cast<std::uint32_t>(side < 0)};
}

/// a * b + c for values of a half type. An inexact result is rounded to the neighbour whose last bit is 1, so
/// that rounding it again to the half type gives the same as rounding once.
inline float fma_for_halves(float a, float b, float c) {
  const NearFma near = near_fma(a, b, c);
  return std::bit_cast<float>((near.bits - near.is_smaller) | near.is_larger | near.is_smaller);
}

/// a * b + c, rounded towards zero, down or up. CUDA's expf uses it.
inline float directed_fma(float a, float b, float c, Rounding rounding) {
  const NearFma near = near_fma(a, b, c);
  const auto is_up = static_cast<std::uint32_t>(rounding == Rounding::up),
             is_down = static_cast<std::uint32_t>(rounding == Rounding::down);
  const std::uint32_t sign = near.bits >> 31, goes_away = (sign & is_down) | (~sign & is_up);
  // Rounding down makes the exact sum of two opposite values -0.
  const std::uint32_t is_zero = static_cast<std::uint32_t>(near.bits == 0) & ~near.is_larger;
  const std::uint32_t terms = std::bit_cast<std::uint32_t>(a * b) | std::bit_cast<std::uint32_t>(c);
  const std::uint32_t bits = near.bits + (near.is_larger & goes_away) - (near.is_smaller & ~goes_away);
  return canonical(std::bit_cast<float>(bits | (terms & (is_zero & is_down) << 31)));
}

}  // namespace crossref::sim::ptx
