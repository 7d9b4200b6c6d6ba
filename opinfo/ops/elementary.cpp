// Elementary and special functions of one tensor.
#include <cmath>
#include <numbers>

#include "opinfo/forms.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"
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

/// Arguments next to a zero or a pole, and large ones whose range reduction still leaves some correct digits.
void periods(Sampler& s) {
  if (!s.floating()) return;
  add_dense_and_strided(s, "range/quarter_turns",
                        {{"self", s.tensor({515}, fill::integers(-999, 999, pi / 2))}});
  add_dense_and_strided(s, "range/many_turns", {{"self", s.tensor({515}, fill::exponents(7, 14))}});
}

/// The exponent of every power of two that the dtype holds, and a few past either end.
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

Formula formula_of(const OpNames& names) {
  return reference::elementary(names.op.substr(names.op.rfind(':') + 1));
}

OpInfo function(const OpNames& names, const Traits& traits = {}) {
  const Formula formula = formula_of(names);
  return {
      .name = names.op,
      .dtypes = traits.complex ? all_types() : real_types(),
      .samples =
          brief_unary({.own = all_of({traits.own, branches}), .converts_integers = true}, traits.domain),
      .invalid = traits.complex ? Generator() : wrong_dtype(DType::complex64, {"self"}),
      .reference = formula,
      .layout = layout::like_operands({"self"}),
      .accuracy = {.tolerances =
                       traits.steep_at_zero ? std::vector{flushed_input(formula)} : std::vector<Tolerance>()},
      .in_place = names.in_place,
      .out = {names.out},
  };
}

/// One of the functions that models use most. It gets the largest samples too.
OpInfo common_function(const OpNames& names, const Generator& own = all_of({}),
                       std::vector<Tolerance> tolerances = {}) {
  return {
      .name = names.op,
      .dtypes = all_types(),
      .samples = unary({.own = all_of({own, branches}), .converts_integers = true}),
      .reference = formula_of(names),
      .layout = layout::like_operands({"self"}),
      .accuracy = {.tolerances = std::move(tolerances)},
      .in_place = names.in_place,
      .out = {names.out},
  };
}

Arguments logit_arguments(const Sampler& /*s*/, Random& random) {
  return {{"eps", std::ldexp(random.between(0, 8), -static_cast<int>(random.between(4, 7)))}};
}

const Traits within_one = {.domain = fill::uniform(-0.98, 0.98), .own = near_points({-1, 1})};
const Traits positive = {.domain = fill::uniform(0.01, 9), .own = near_points({1}), .steep_at_zero = true};

const bool common_registered =
    register_ops(common_unary_forms(),
                 {
                     common_function({"aten::exp", "aten::exp_", "aten::exp.out"}),
                     common_function({"aten::log1p", "aten::log1p_", "aten::log1p.out"}, near_minus_one),
                     common_function({"aten::sigmoid", "aten::sigmoid_", "aten::sigmoid.out"}, all_of({}),
                                     {vanishing_sigmoid()}),
                     common_function({"aten::tanh", "aten::tanh_", "aten::tanh.out"}),
                 });

const bool registered = register_ops(
    unary_forms(),
    {
        function({"aten::acos", "aten::acos_", "aten::acos.out"}, within_one),
        function({"aten::acosh", "aten::acosh_", "aten::acosh.out"},
                 {.domain = fill::uniform(1.02, 9), .own = near_points({1})}),
        function({"aten::asin", "aten::asin_", "aten::asin.out"}, within_one),
        function({"aten::asinh", "aten::asinh_", "aten::asinh.out"}),
        function({"aten::atan", "aten::atan_", "aten::atan.out"}),
        function({"aten::atanh", "aten::atanh_", "aten::atanh.out"}, within_one),
        function({"aten::cos", "aten::cos_", "aten::cos.out"}, {.own = periods}),
        function({"aten::cosh", "aten::cosh_", "aten::cosh.out"}),
        function({"aten::erf", "aten::erf_", "aten::erf.out"}, {.complex = false}),
        function({"aten::erfc", "aten::erfc_", "aten::erfc.out"}, {.complex = false}),
        function({"aten::erfinv", "aten::erfinv_", "aten::erfinv.out"},
                 {.domain = within_one.domain, .own = near_points({-1, 0.7, 1}), .complex = false}),
        function({"aten::exp2", "aten::exp2_", "aten::exp2.out"}, {.own = whole_exponents}),
        function({"aten::expm1", "aten::expm1_", "aten::expm1.out"}),
        function({"aten::lgamma", "aten::lgamma_", "aten::lgamma.out"},
                 {.own = near_points({-3, -1, 1, 2}), .complex = false, .steep_at_zero = true}),
        function({"aten::log", "aten::log_", "aten::log.out"}, positive),
        function({"aten::log10", "aten::log10_", "aten::log10.out"}, positive),
        function({"aten::log2", "aten::log2_", "aten::log2.out"}, positive),
        function({"aten::reciprocal", "aten::reciprocal_", "aten::reciprocal.out"}, {.steep_at_zero = true}),
        function({"aten::rsqrt", "aten::rsqrt_", "aten::rsqrt.out"}, positive),
        function({"aten::sin", "aten::sin_", "aten::sin.out"}, {.own = periods}),
        function({"aten::sinh", "aten::sinh_", "aten::sinh.out"}),
        function({"aten::sqrt", "aten::sqrt_", "aten::sqrt.out"}, positive),
        function({"aten::tan", "aten::tan_", "aten::tan.out"}, {.own = periods}),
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
            .layout = layout::like_operands({"self"}),
            .accuracy = {.tolerances = {flushed_input(reference::logit)}},
            .in_place = "aten::logit_",
            .out = {"aten::logit.out"},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::elementary_ops
