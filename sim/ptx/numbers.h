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
inline float canonical(float value) { return value != value ? std::bit_cast<float>(0x7fffffffU) : value; }
inline double canonical(double value) { return value; }

inline float flushed(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits & 0x7f800000U) == 0 ? bits & 0x80000000U : bits);
}

inline float from_bfloat16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline std::uint32_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return value != value ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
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
  return value != value ? 0x7fffU : rounded | (bits >> 16 & 0x8000U);
}

/// a * b + c for values of a half type. An inexact result is rounded to the neighbour whose last bit is 1, so
/// that rounding it again to the half type gives the same as rounding once.
inline float fma_for_halves(float a, float b, float c) {
  const double product = double{a} * b, sum = product + c, part = sum - product;
  const double lost = (product - (sum - part)) + (c - part);
  const auto near = static_cast<float>(sum);
  const double rest = (sum - near) + lost;
  const auto bits = std::bit_cast<std::uint32_t>(near);
  const auto away = static_cast<std::uint32_t>(rest * sum > 0),
             towards_zero = static_cast<std::uint32_t>(rest * sum < 0);
  return std::bit_cast<float>((bits - towards_zero) | away | towards_zero);
}

}  // namespace crossref::sim::ptx
