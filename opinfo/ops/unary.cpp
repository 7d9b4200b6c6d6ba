// Elementwise rounding, sign functions, and predicates such as isnan.
#include "reference/unary.h"

#include <algorithm>
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"

namespace crossref::inline opinfo::unary_ops {
namespace {

void near_ties(Sampler& s) {
  if (!s.floating()) return;
  const double spacing = std::ldexp(1.0, -facts(s.dtype()).precision);
  // Adding 0.5 to any of these rounds the sum, so floor(x + 0.5) is wrong.
  const double below_half = 0.5 - spacing / 2;
  const double odd = 0.5 / spacing + 1;
  const Fill near = fill::values(
      {below_half, -below_half, odd, -odd, 0.5 + spacing, 1.5 - 2 * spacing, 2.5 + 4 * spacing, -0.5, 0.5});
  add_dense_and_strided(s, "near_ties", {{"self", s.tensor({131}, near)}});
  add_dense_and_strided(s, "last_ties", {{"self", s.tensor({131}, fill::ramp(0.5 / spacing - 60, 0.5))}});
}

/// Values next to an integer, and values that overflow a kernel that rounds by converting to int32 or int64.
const Generator near_integers = all_of({near_ties, near_points({-0x1p31, -1, 1, 0x1p31, 0x1p63})});

/// Every pair of special values as the two parts of a complex number.
void special_parts(Sampler& s) {
  if (!s.complex()) return;
  const std::vector<double> values = {NAN, HUGE_VAL, -HUGE_VAL, 0.0, -1.5};
  std::vector<Number> parts;
  for (const double real : values) {
    for (const double imaginary : values) parts.insert(parts.end(), {real, imaginary});
  }
  add_dense_and_strided(s, "special_values/all", {{"self", s.tensor({131}, fill::values(parts))}});
}

/// The default input of ops such as isnan, which only distinguish special values from the rest.
const Fill specials = fill::choice({NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 0.25, -1.5, 3.0});

/// Layout samples with finite values, because `specials` is unsuitable for the gradient check.
void finite_layouts(Sampler& s) {
  if (s.floating()) s.layouts("finite", {{"self", s.tensor({67}, fill::integers(-2, 2))}});
}

Arguments replacements(const Sampler& /*s*/, Random& random) {
  Arguments args;
  for (const char* name : {"nan", "posinf", "neginf"}) {
    if (random.coin()) args.set(name, 0.25 * random.between(-99, 99));
  }
  return args;
}

void nan_to_num_arguments(Sampler& s) {
  const auto call = [&](const Shape& sizes) {
    return Arguments{{"self", is_whole(s.dtype()) ? s.tensor(sizes) : s.tensor(sizes, specials)}};
  };
  // Each replacement is itself a value that another argument replaces.
  add_dense_and_strided(
      s, "nonfinite_replacements",
      call({131}).with({{"nan", HUGE_VAL}, {"posinf", -HUGE_VAL}, {"neginf", double{NAN}}}));
  s.mixes(6, {}, [&](Random& random) {
    const Shape sizes = {random.between(1, 5), random.between(1, 70)};
    return call(sizes).with(replacements(s, random));
  });
}

Tolerance inexact_scaling() {
  return {Allowance::rounded_scaling, [](const Args& args, const std::vector<Array>& got, Outputs& want) {
            const Array& x = args.tensor("self");
            const double scale = std::pow(10.0, args.number("decimals"));
            const double noise = std::ldexp(2.0, -facts(x.dtype).precision);
            for (std::size_t i = 0; i < x.real.size(); ++i) {
              const double scaled = x.real[i] * scale;
              const double theirs = std::round(got[0].real[i] * scale);
              if (round_to(x.dtype, scaled) != scaled &&
                  std::abs(theirs - scaled) <= 0.5 + noise * std::abs(scaled) && std::isfinite(scaled))
                want[0].value.real[i] = theirs / scale;
            }
          }};
}

OpInfo rounding(const OpNames& names, const Formula& formula) {
  return {
      .name = names.op,
      .dtypes = numeric_types(),
      .samples = brief_unary({.own = near_integers, .converts_integers = true}, fill::normal(0, 9)),
      .invalid = all_of({wrong_dtype(DType::boolean, {"self"}), wrong_dtype(DType::complex64, {"self"})}),
      .reference = formula,
      .layout = layout::like_operands({"self"}),
      .accuracy = {.exact = always, .tolerances = {flushed_input(formula)}},
      .in_place = names.in_place,
      .out = {names.out},
  };
}

OpInfo predicate(const OpNames& names, const Formula& formula, std::vector<DType> dtypes) {
  return {
      .name = names.op,
      .dtypes = std::move(dtypes),
      .samples = brief_unary({.own = special_parts, .converts_integers = true}, specials),
      .reference = formula,
      .layout = layout::like_operands({"self"}),
      .out = {names.out},
  };
}

bool is_real(const Args& args) { return !is_complex(args.tensor("self").dtype); }

/// For an op whose result is never complex, so that it cannot be written in place into a complex tensor.
FormRules real_result_forms() {
  FormRules forms = unary_forms();
  forms.in_place.adjust = [](const OpInfo& /*op*/, OpInfo& form) { std::erase_if(form.dtypes, is_complex); };
  return forms;
}

const bool registered = register_ops(
    unary_forms(),
    {
        rounding({"aten::ceil", "aten::ceil_", "aten::ceil.out"}, reference::ceil),
        rounding({"aten::floor", "aten::floor_", "aten::floor.out"}, reference::floor),
        rounding({"aten::trunc", "aten::trunc_", "aten::trunc.out"}, reference::trunc),
        {
            .name = "aten::round",
            .dtypes = numeric_types(),
            .samples = unary({.own = near_integers}),
            .invalid = wrong_dtype(DType::boolean, {"self"}),
            .reference = reference::round,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always},
            .in_place = "aten::round_",
            .out = {"aten::round.out"},
        },
        {
            .name = "aten::round.decimals",
            .dtypes = floating_types(),
            .samples = all_of(
                {brief_unary({.variants = {{"", {{"decimals", 1}}}, {"decimals=-1", {{"decimals", -1}}}}},
                             fill::normal(0, 9)),
                 scalar_mixes([](const Sampler&, Random& random) {
                   return Arguments{{"decimals", random.between(-2, 4)}};
                 })}),
            .invalid = wrong_dtype(DType::complex64, {"self"}, {{"decimals", 1}}),
            .reference = reference::round_decimals,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.tolerances = {inexact_scaling()}},
            .in_place = "aten::round_.decimals",
            .out = {"aten::round.decimals_out"},
        },
        {
            .name = "aten::frac",
            .dtypes = floating_types(),
            .samples = brief_unary({.own = near_integers}, fill::normal(0, 3)),
            .invalid = wrong_dtype(DType::int64, {"self"}),
            .reference = reference::frac,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always},
            .in_place = "aten::frac_",
            .out = {"aten::frac.out"},
        },
        {
            .name = "aten::neg",
            .dtypes = with_complex(numeric_types()),
            .samples = brief_unary({.own = special_parts}),
            .invalid = wrong_dtype(DType::boolean, {"self"}),
            .reference = reference::neg,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always},
            .in_place = "aten::neg_",
            .out = {"aten::neg.out"},
        },
        {
            .name = "aten::sign",
            .dtypes = real_types(),
            .samples = brief_unary(),
            .invalid = wrong_dtype(DType::complex64, {"self"}),
            .reference = reference::sign,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always, .tolerances = {flushed_input(reference::sign)}},
            .in_place = "aten::sign_",
            .out = {"aten::sign.out"},
        },
        {
            .name = "aten::sgn",
            .dtypes = all_types(),
            .samples = brief_unary({.converts_integers = true}),
            .reference = reference::sgn,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = is_real, .tolerances = {flushed_input(reference::sgn)}},
            .in_place = "aten::sgn_",
            .out = {"aten::sgn.out"},
        },
        {
            .name = "aten::bitwise_not",
            .dtypes = {DType::int64, DType::int32, DType::int16, DType::int8, DType::uint8, DType::boolean},
            .samples = brief_unary(),
            .invalid =
                [](Sampler& s) {
                  if (s.dtype() == DType::int64) s.add("float32_input", {{"self", TensorSpec{.sizes = {5}}}});
                },
            .reference = reference::bitwise_not,
            .layout = layout::like_operands({"self"}),
            .in_place = "aten::bitwise_not_",
            .out = {"aten::bitwise_not.out"},
        },
        predicate({"aten::signbit", "", "aten::signbit.out"}, reference::sign_bit, real_types()),
        predicate({"aten::isinf"}, reference::is_inf, all_types()),
        predicate({"aten::isnan"}, reference::is_nan, all_types()),
    });

const bool nan_to_num_registered = register_ops(
    idempotent_unary_forms(is_whole),
    {
        {
            .name = "aten::nan_to_num",
            .dtypes = all_types(),
            .samples = all_of({brief_unary({.own = special_parts, .converts_integers = true}, specials),
                               nan_to_num_arguments, finite_layouts}),
            .reference = reference::nan_to_num,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always},
            .in_place = "aten::nan_to_num_",
            .out = {"aten::nan_to_num.out"},
        },
    });

const bool real_results_registered = register_ops(
    real_result_forms(),
    {
        {
            .name = "aten::abs",
            .dtypes = with_complex(numeric_types()),
            .samples = brief_unary({.own = special_parts}),
            .invalid =
                [](Sampler& s) {
                  // The GPU's kernel takes bool.
                  if (s.request().device == "cpu") wrong_dtype(DType::boolean, {"self"})(s);
                },
            .reference = reference::absolute,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = is_real},
            .in_place = "aten::abs_",
            .out = {"aten::abs.out"},
        },
        {
            .name = "aten::logical_not",
            .dtypes = all_types(),
            .samples = all_of(
                {brief_unary({.own = special_parts, .converts_integers = true}, specials), finite_layouts}),
            .reference = reference::logical_not,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always, .tolerances = {flushed_input(reference::logical_not)}},
            .in_place = "aten::logical_not_",
            .out = {"aten::logical_not.out"},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::unary_ops
