// Rounding to a floating dtype. It has no branches, so that the compiler can vectorize loops over it.
#include "base/rounding.h"

#include <bit>
#include <cmath>

#include "base/vectorized.h"

namespace crossref::inline base {
namespace {

constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

class Rounding {
 public:
  explicit Rounding(const DTypeFacts& type)
      : least_normal_(power_of_two(type.min_exponent)),
        shift_(power_of_two(type.min_exponent - type.precision + 53)),
        max_(type.max),
        overflow_(type.has_infinity ? HUGE_VAL : NAN),
        dropped_(53 - type.precision) {}

  double operator()(double value) const {
    const double size = std::abs(value);
    // Adding and subtracting this constant rounds a double to a multiple of the dtype's smallest subnormal.
    const double subnormal = (size + shift_) - shift_;
    auto bits = std::bit_cast<uint64_t>(size);
    bits += (uint64_t{1} << (dropped_ - 1)) - 1 + ((bits >> dropped_) & 1);
    const double rounded =
        size < least_normal_ ? subnormal : std::bit_cast<double>(bits >> dropped_ << dropped_);
    return std::isnan(value) ? value : std::copysign(rounded > max_ ? overflow_ : rounded, value);
  }

 private:
  double least_normal_;
  double shift_;
  double max_;
  double overflow_;
  int dropped_;
};

CROSSREF_VECTORIZED void round_each(Rounding rounding, std::span<double> values) {
  for (double& value : values) value = rounding(value);
}

}  // namespace

double round_to(DType dtype, double value) {
  const DTypeFacts& type = facts(dtype);
  return type.precision == 53 ? value : Rounding(type)(value);
}

void round_all(DType dtype, std::span<double> values) {
  if (facts(dtype).precision != 53) round_each(Rounding(facts(dtype)), values);
}

}  // namespace crossref::inline base
