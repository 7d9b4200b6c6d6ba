// The values of a tensor, as a short description. They depend only on the seed, the argument's name and the
// element's row-major index, so they are the same bits in every layout and on every machine.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "base/array.h"

namespace crossref::inline opinfo {

/// An int64 keeps all its digits.
using Number = std::variant<int64_t, double>;

double as_double(const Number& number);

/// Overwrites `count` elements, `step` apart. A negative `start` counts from the end. Those outside are
/// ignored.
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
/// Whole numbers from `low` to `high`, both included, times `scale`.
Fill integers(int64_t low, int64_t high, double scale = 1);
/// Either sign, and a size from 2^low up to 2^(high+1) that is as likely in each binade.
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

/// Rounded to a floating dtype. For an integer dtype, rounded to a whole number and wrapped; a bool is true
/// where that is positive. A complex element takes two values in turn.
Array generate(const Fill& fill, DType dtype, const Shape& sizes, uint64_t seed, std::string_view name);

}  // namespace crossref::inline opinfo
