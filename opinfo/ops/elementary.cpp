// Elementary and special functions of one tensor.
#include <cmath>
#include <numbers>

#include "opinfo/samples/unary_records.h"
#include "reference/unary.h"

namespace crossref::inline opinfo::elementary_ops {
namespace {

using std::numbers::pi;

/// Each side of the branch cuts, and ever closer to the branch points and poles at 1, -1, i and -i.
void branches(Sampler& s) {
  if (!s.complex()) return;
  const auto add = [&](const char* name, const Fill& fill) {
    add_dense_and_strided(s, name, {{"self", s.tensor({131}, fill)}});
  };
  const Fill wide = fill::exponents(-3, 3);
  add("branch/below_real_axis", wide.patched({.start = 1, .count = 131, .step = 2, .value = -0.0}));
  add("branch/left_of_imaginary_axis", wide.patched({.start = 0, .count = 131, .step = 2, .value = -0.0}));
  std::vector<Number> near;
  for (int power = 2; power < facts(s.dtype()).precision; power += 2) {
    const double gap = std::ldexp(1.0, -power);
    near.insert(near.end(), {1 + gap, gap, gap - 1, -gap, gap, 1 - gap, -gap, -1 - gap});
  }
  add("branch/points", fill::values(near));
}

/// Large arguments whose range reduction still leaves some digits, and those next to a zero or a pole.
void periods(Sampler& s) {
  if (!s.floating()) return;
  add_dense_and_strided(s, "range/quarter_turns",
                        {{"self", s.tensor({515}, fill::integers(-999, 999, pi / 2))}});
  add_dense_and_strided(s, "range/many_turns", {{"self", s.tensor({515}, fill::exponents(7, 14))}});
}

/// Every power of two that the dtype holds, and a few past either end.
void whole_exponents(Sampler& s) {
  if (!s.floating()) return;
  const DTypeFacts& type = facts(s.dtype());
  const int64_t first = type.min_exponent - type.precision - 2;
  const int64_t count = std::ilogb(type.max) + 3 - first;
  add_dense_and_strided(s, "range/whole_exponents", {{"self", s.tensor({count}, fill::ramp(first))}});
}

void near_minus_one(Sampler& s) {
  if (!s.floating()) return;
  const double spacing = std::ldexp(1.0, -facts(s.dtype()).precision);
  add_dense_and_strided(s, "near_minus_one",
                        {{"self", s.tensor({131}, fill::ramp(-1 - 4 * spacing, spacing))}});
}

struct Traits {
  std::optional<Fill> domain;  ///< Where ordinary values lie, if not around zero.
  Generator own = all_of({});
  bool complex = true;
  bool steep_at_zero = false;
};

OpInfo function(const std::string& name, const Traits& traits = {}) {
  const Formula formula = reference::elementary(name);
  return {
      .name = "aten::" + name,
      .dtypes = traits.complex ? all_types() : real_types(),
      .samples =
          brief_unary({.own = all_of({traits.own, branches}), .converts_integers = true}, traits.domain),
      .invalid = traits.complex ? Generator() : wrong_dtype(DType::complex64, {"self"}),
      .reference = formula,
      .accuracy = {.choice = traits.steep_at_zero ? flushed_input(formula) : Choice()},
  };
}

/// One of the functions that models use most. It gets the largest samples too, and its in-place form all the
/// small ones.
OpInfo common_function(const std::string& name, const Generator& own = all_of({}), Choice choice = {}) {
  return {
      .name = "aten::" + name,
      .dtypes = all_types(),
      .samples = unary({.own = all_of({own, branches}), .converts_integers = true}),
      .reference = reference::elementary(name),
      .accuracy = {.choice = std::move(choice)},
      .in_place = "aten::" + name + "_",
  };
}

Arguments logit_arguments(const Sampler& /*s*/, Random& random) {
  return {{"eps", std::ldexp(random.between(0, 8), -static_cast<int>(random.between(4, 7)))}};
}

const Traits within_one = {.domain = fill::uniform(-0.98, 0.98), .own = near_points({-1, 1})};
const Traits positive = {.domain = fill::uniform(0.01, 9), .own = near_points({1}), .steep_at_zero = true};

const bool registered = register_unary(
    UnaryForms::out_and_in_place,
    {
        common_function("exp"),
        common_function("log1p", near_minus_one),
        common_function("sigmoid", all_of({}), vanishing_sigmoid()),
        common_function("tanh"),
        function("acos", within_one),
        function("acosh", {.domain = fill::uniform(1.02, 9), .own = near_points({1})}),
        function("asin", within_one),
        function("asinh"),
        function("atan"),
        function("atanh", within_one),
        function("cos", {.own = periods}),
        function("cosh"),
        function("erf", {.complex = false}),
        function("erfc", {.complex = false}),
        function("erfinv", {.domain = within_one.domain, .own = near_points({-1, 0.7, 1}), .complex = false}),
        function("exp2", {.own = whole_exponents}),
        function("expm1"),
        function("lgamma", {.own = near_points({-3, -1, 1, 2}), .complex = false, .steep_at_zero = true}),
        function("log", positive),
        function("log10", positive),
        function("log2", positive),
        function("reciprocal", {.steep_at_zero = true}),
        function("rsqrt", positive),
        function("sin", {.own = periods}),
        function("sinh"),
        function("sqrt", positive),
        function("tan", {.own = periods}),
        {
            .name = "aten::logit",
            .dtypes = real_types(),
            .samples = all_of({brief_unary({.variants = {{}, {"eps=1e-6", {{"eps", 1e-6}}}},
                                            .own = near_points({0.5, 1}),
                                            .converts_integers = true},
                                           fill::uniform(0.01, 0.99)),
                               scalar_mixes(logit_arguments)}),
            .invalid = wrong_dtype(DType::complex64, {"self"}),
            .reference = reference::logit,
            .accuracy = {.choice = flushed_input(reference::logit)},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::elementary_ops
