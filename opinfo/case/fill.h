// Fills: recipes that generate a tensor's values. The values depend only on the seed, the argument's name and
// the element's row-major index, so they are bitwise identical in every layout and on every machine.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "base/array.h"

namespace crossref::inline opinfo {

/// Integers are kept as int64, because a double would round large ones.
using Number = std::variant<int64_t, double>;

double as_double(const Number& number);

/// Overwrites `count` elements, `step` apart. A negative `start` counts from the end. Positions outside the
/// tensor are ignored.
struct Patch {
  int64_t start = 0;
  int64_t count = 1;
  int64_t step = 1;
  Number value;
};

struct Fill {
  enum class Kind : uint8_t { normal, uniform, integers, exponents, ramp, choice, values, unset };

  Kind kind = Kind::normal;
  std::vector<Number> numbers = {0.0, 1.0};  ///< The parameters, in the order of the functions below.
  std::vector<Patch> patches;

  [[nodiscard]] Fill patched(const Patch& patch) const;
};

namespace fill {

Fill normal(double mean = 0, double deviation = 1);
Fill uniform(double low, double high);
/// Integers from `low` to `high` inclusive, multiplied by `scale`.
Fill integers(int64_t low, int64_t high, double scale = 1);
/// Values of either sign whose binary exponent is uniform from `low` to `high` inclusive.
Fill exponents(int64_t low, int64_t high);
/// start, start + step, ...
Fill ramp(double start = 0, double step = 1);
/// Each element is drawn from the list.
Fill choice(std::vector<Number> among);
/// The list, repeated if it is short.
Fill values(std::vector<Number> list);
Fill constant(Number value);
/// Poisoned memory, for an output that the op must write in full.
Fill unset();

}  // namespace fill

/// Generates a tensor's values, rounded to `dtype`. For an integer dtype they are rounded to integers and
/// wrapped, and a bool is true where that integer is positive. A complex element takes two consecutive
/// values.
Array generate(const Fill& fill, DType dtype, const Shape& sizes, uint64_t seed, std::string_view name);

}  // namespace crossref::inline opinfo
