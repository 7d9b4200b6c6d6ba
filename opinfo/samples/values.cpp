#include "opinfo/samples/values.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace crossref::inline opinfo {
namespace {

struct Scales {
  double mean;  ///< Its square is near 1 / roundoff in float32 and float64. A spread of 1 survives in the
                ///< half types.
  double tiny;
  double huge;
  int64_t binades;
};

Scales scales(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return {256, 1e-4, 2000, 6};
    case DType::bfloat16:
      return {96, 1e-12, 1e15, 12};
    case DType::float64:
      return {1e8, 1e-60, 1e100, 12};
    default:
      return {4096, 1e-12, 1e15, 12};
  }
}

std::optional<Fill> floating_fill(Values kind, DType dtype, int64_t count) {
  const Scales scale = scales(dtype);
  const Fill plain = fill::normal();
  const int64_t body = count / 3;
  const auto mark = [&](int64_t at, double value) { return plain.patched({.start = at, .value = value}); };
  switch (kind) {
    case Values::positive:
      return fill::uniform(0.5, 4);
    case Values::negative:
      return fill::uniform(-4, -0.5);
    case Values::large_mean:
      return fill::normal(scale.mean, 1);
    case Values::large_negative:
      return fill::normal(-scale.mean, 1);
    case Values::small:
      return fill::normal(0, 2e-3);
    case Values::tiny:
      return fill::normal(0, scale.tiny);
    case Values::huge:
      return fill::normal(0, scale.huge);
    case Values::wide:
      return fill::exponents(-scale.binades, scale.binades / 2);
    case Values::ties:
      return fill::integers(-2, 2);
    case Values::halves:
      return fill::integers(-9, 9, 0.5);
    case Values::zeros:
      return fill::values({0.0, 0.0, -0.0});
    case Values::constant:
      return fill::constant(1.5);
    case Values::large_tail:
      return mark(-1, 60);
    case Values::nan_first:
      return mark(0, NAN);
    case Values::nan_body:
      return mark(body, NAN);
    case Values::nan_tail:
      return mark(-1, NAN);
    case Values::inf_body:
      return mark(body, HUGE_VAL);
    case Values::inf_tail:
      return mark(-1, HUGE_VAL);
    case Values::minus_inf:
      return mark(0, -HUGE_VAL)
          .patched({.start = body, .value = -HUGE_VAL})
          .patched({.start = -1, .value = -HUGE_VAL});
    case Values::both_infs:
      return mark(body, HUGE_VAL).patched({.start = body + 1, .value = -HUGE_VAL});
    case Values::integer_extremes:
      break;
  }
  return std::nullopt;
}

std::optional<Fill> whole_fill(Values kind, DType dtype) {
  const DTypeFacts& type = facts(dtype);
  const bool is_bool = dtype == DType::boolean;
  if (kind == Values::zeros) return fill::constant(int64_t{0});
  if (kind == Values::constant) return fill::constant(int64_t{is_bool ? 1 : 3});
  if (kind == Values::large_tail) {
    return (is_bool ? fill::constant(int64_t{0}) : ordinary(dtype))
        .patched({.start = -1, .value = int64_t{100}});
  }
  if (is_bool) return std::nullopt;
  switch (kind) {
    case Values::positive:
      return fill::integers(1, 100);
    case Values::negative:
      return type.lowest < 0 ? std::optional(fill::integers(-100, -1)) : std::nullopt;
    // Neighbours that a float, or for int64 a double, cannot tell apart.
    case Values::large_mean:
      return fill::integers(type.highest / 2, type.highest / 2 + 9);
    case Values::wide:
      return fill::integers(type.lowest, type.highest);
    case Values::ties:
      return fill::integers(std::max<int64_t>(type.lowest, -2), 2);
    case Values::integer_extremes:
      return fill::choice({type.lowest, type.lowest + 1, wrap_to(dtype, -1), int64_t{0}, int64_t{1},
                           type.highest - 1, type.highest});
    default:
      return std::nullopt;
  }
}

}  // namespace

const std::vector<Values>& all_values() {
  static const std::vector<Values> all = [] {
    std::vector<Values> kinds;
    for (int kind = 0; kind <= static_cast<int>(Values::integer_extremes); ++kind)
      kinds.push_back(static_cast<Values>(kind));
    return kinds;
  }();
  return all;
}

const std::vector<Values>& moderate_values() {
  using enum Values;
  static const std::vector<Values> moderate = {positive, negative, small, ties, halves, large_tail};
  return moderate;
}

std::string_view name(Values kind) {
  constexpr std::array<std::string_view, 21> names = {"positive",
                                                      "negative",
                                                      "large_mean",
                                                      "large_negative",
                                                      "small",
                                                      "tiny",
                                                      "huge",
                                                      "wide",
                                                      "ties",
                                                      "halves",
                                                      "zeros",
                                                      "constant",
                                                      "large_tail",
                                                      "special_values/nan_first",
                                                      "special_values/nan_body",
                                                      "special_values/nan_tail",
                                                      "special_values/inf_body",
                                                      "special_values/inf_tail",
                                                      "special_values/minus_inf",
                                                      "special_values/both_infs",
                                                      "integer_extremes"};
  return names[static_cast<std::size_t>(kind)];
}

bool is_marking(Values kind) { return kind >= Values::large_tail && kind <= Values::both_infs; }

Fill ordinary(DType dtype) {
  if (!is_whole(dtype)) return fill::normal();
  return fill::integers(std::max<int64_t>(facts(dtype).lowest, -9),
                        std::min<int64_t>(facts(dtype).highest, 9));
}

std::optional<Fill> fill_for(Values kind, DType dtype, int64_t count) {
  if (is_complex(dtype)) {
    // Correct kernels differ in whether an infinity or a NaN reaches the real part of a result, the imaginary
    // part, or both.
    if (is_marking(kind) && kind != Values::large_tail) return std::nullopt;
    return floating_fill(kind, dtype == DType::complex64 ? DType::float32 : DType::float64, count);
  }
  return is_whole(dtype) ? whole_fill(kind, dtype) : floating_fill(kind, dtype, count);
}

}  // namespace crossref::inline opinfo
