#include "sim/ptx/numbers.h"

#include <algorithm>
#include <cfenv>

namespace crossref::sim::ptx {
namespace {

/// Whether a magnitude that lies `rest` above the whole number `below` is rounded to the next one.
bool rounds_away(long double below, long double rest, bool is_negative, Rounding rounding) {
  switch (rounding) {
    case Rounding::nearest:
      return rest > 0.5L || (rest == 0.5L && std::fmod(below, 2.0L) != 0);
    case Rounding::away:
      return rest >= 0.5L;
    case Rounding::zero:
      return false;
    default:
      return rest > 0 && is_negative == (rounding == Rounding::down);
  }
}

}  // namespace

std::uint64_t rounded_to(Format format, long double value, Rounding rounding) {
  const bool is_negative = std::signbit(value);
  const std::uint64_t top = std::uint64_t{1} << (format.exponent_bits + format.fraction_bits);
  const std::uint64_t sign = is_negative ? top : 0,
                      infinity = top - (std::uint64_t{1} << format.fraction_bits);
  if (std::isnan(value)) return top - 1;
  if (std::isinf(value) || value == 0) return sign | (value == 0 ? 0 : infinity);
  const int bias = (1 << (format.exponent_bits - 1)) - 1;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) return sign | (rounds_away(0, 0.75L, is_negative, rounding) ? infinity : infinity - 1);
  const long double scaled = std::ldexp(std::fabs(value), format.fraction_bits - exponent),
                    below = std::floor(scaled);
  const auto significand =
      static_cast<std::uint64_t>(below) + (rounds_away(below, scaled - below, is_negative, rounding) ? 1 : 0);
  // The leading bit of the significand adds 1 to the exponent.
  return sign | ((static_cast<std::uint64_t>(exponent + bias - 1) << format.fraction_bits) + significand);
}

double rounded_to_integer(double value, Rounding rounding) {
  return rounding == Rounding::nearest ? std::nearbyint(value)
         : rounding == Rounding::zero  ? std::trunc(value)
         : rounding == Rounding::down  ? std::floor(value)
                                       : std::ceil(value);
}

template <class T>
T with_rounding(Arithmetic operation, T a, T b, T c, Rounding rounding) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  // `volatile` keeps the arithmetic between the two changes of mode.
  const volatile T first = a;
  std::fesetround(modes[static_cast<int>(rounding)]);
  const volatile T result = operation == Arithmetic::fma      ? std::fma(T{first}, b, c)
                            : operation == Arithmetic::divide ? first / b
                                                              : std::sqrt(T{first});
  std::fesetround(FE_TONEAREST);
  return canonical(T{result});
}

template float with_rounding(Arithmetic, float, float, float, Rounding);
template double with_rounding(Arithmetic, double, double, double, Rounding);

}  // namespace crossref::sim::ptx
