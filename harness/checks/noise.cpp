#include "harness/checks/noise.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace crossref::harness {

double noise_floor(DType dtype) {
  const DTypeFacts& type = facts(dtype);
  const double spacing = std::ldexp(1, type.min_exponent - type.precision + 1);
  return type.precision > 24 ? spacing : std::max<double>(spacing, std::numeric_limits<float>::min());
}

double unit_roundoff(DType dtype) { return std::ldexp(1, -std::min(facts(dtype).precision, 51)); }

double accumulator_roundoff(DType dtype) {
  return std::min(unit_roundoff(dtype), unit_roundoff(DType::float32));
}

bool nears_float16_overflow(double value) { return std::isfinite(value) && std::abs(value) >= 0x1p15; }

NoiseScale noise_scale(DType dtype, int64_t terms) {
  const double output = unit_roundoff(dtype);
  return {
      .output = output,
      .element = is_half(dtype) ? output / 2 : output,
      .growth = 4 * accumulator_roundoff(dtype) * std::sqrt(static_cast<double>(std::max<int64_t>(terms, 1))),
      .floor = noise_floor(dtype)};
}

}  // namespace crossref::harness
