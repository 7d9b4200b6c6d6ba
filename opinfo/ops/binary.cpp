// Arithmetic on two tensors, or on a tensor and a number.
#include "reference/binary.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::binary_ops {
namespace {

bool has_mode(const Args& args, std::string_view mode) {
  return args.has("rounding_mode") && args.word("rounding_mode") == mode;
}

bool is_plain_sum(const Args& args) { return one_real_dtype(args) && args.number("alpha") == 1; }

void accept_rounded_quotient(const Args& args, const std::vector<Array>& got, Outputs& want) {
  Array& quotient = want[0].value;
  const std::optional<Args> wider = with_wider_operands(args, reference::self_and_other(), quotient.dtype);
  if (!is_floating(quotient.dtype) || !has_mode(args, "trunc")) return;
  for (const Args& call : {args, wider.value_or(args)}) {
    const Array unrounded = reference::div(call.with({{"rounding_mode", none}}))[0].value;
    for (const DType dtype : {quotient.dtype, promote(quotient.dtype, DType::float32)}) {
      Array truncated = cast(unrounded, dtype);
      for (double& value : truncated.real) value = std::trunc(value);
      prefer_nearer(truncated, got[0], quotient);
    }
  }
}

/// PTX's div.full and div.approx err by 2 ulp of float32, and the latter takes 1 / x for 0 above 2^126.
void accept_approximate_quotient(const Args& args, const std::vector<Array>& got, Outputs& want) {
  Array& quotient = want[0].value;
  if (!is_floating(quotient.dtype) || has_mode(args, "trunc") || has_mode(args, "floor")) return;
  Array vanished = quotient;
  vanished.real = reference::each_real(reference::read_operands(args), [&](reference::Reals v) {
    return std::abs(v[1]) > 0x1p126 ? v[0] * 0 : v[0] / v[1];
  });
  prefer_nearer(vanished, got[0], quotient);
  for (std::size_t i = 0; i < quotient.real.size(); ++i) {
    double& exact = quotient.real[i];
    if (!std::isfinite(exact) || exact == 0) continue;
    const double reach = std::ldexp(2.0, std::max(std::ilogb(exact), -126) - 23);
    const double nearest = round_to(DType::float32, exact);
    if (got[0].real[i] >= round_to(quotient.dtype, nearest - reach) &&
        got[0].real[i] <= round_to(quotient.dtype, nearest + reach) &&
        got[0].real[i] != round_to(quotient.dtype, exact))
      exact = got[0].real[i];
  }
}

/// Up to this quotient, the dtype holds every integer, and a floor division computed in float32 is exact.
double largest_exact_floor(DType dtype) { return std::ldexp(1.0, std::min(facts(dtype).precision, 20)); }

bool has_exact_floors(const Args& args) {
  if (!one_real_dtype(args)) return false;
  const reference::BroadcastOperands x = reference::read_operands(args);
  return std::ranges::none_of(
      reference::each_real(x, [](reference::Reals v) { return v[1] == 0 ? 0 : std::abs(v[0] / v[1]); }),
      [largest = largest_exact_floor(x.dtype)](double quotient) { return quotient > largest; });
}

Accuracy quotient_accuracy() {
  return {.exact =
              [](const Args& args) {
                return has_mode(args, "floor") ? has_exact_floors(args) : one_real_dtype(args);
              },
          .tolerances = {operand_precision(reference::div, reference::self_and_other()),
                         {Allowance::rounded_quotient, accept_rounded_quotient},
                         {Allowance::approximate_division, accept_approximate_quotient}}};
}

void alphas(Sampler& s) {
  const auto add = [&](std::string_view spelling, const Value& alpha) {
    const Arguments call = {{"self", s.tensor({3, 67})}, {"other", s.tensor({3, 67})}, {"alpha", alpha}};
    const std::string name = text("alpha/{}", spelling);
    add_dense_and_strided(s, name, call);
    s.add(name + "/self:scalar", call.with({{"self", s.tensor({})}}));
    s.add(name + "/other:scalar", call.with({{"other", s.tensor({})}}));
    s.add(name + "/other:row", call.with({{"other", s.tensor({67})}}));
  };
  add("1", 1);
  add("0", 0);
  if (s.dtype() == DType::boolean) {
    add("false", false);
    add("true", true);
    return;
  }
  add("-1", -1);
  add("3", 3);
  if (s.complex()) {
    add("-2.5", -2.5);
  } else if (s.floating()) {
    add("0.3", 0.3);
    add("-2.5", -2.5);
    // 0 * inf is NaN, so alpha = 0 is no reason to skip `other`.
    const TensorSpec special = s.tensor({67}, fill::values({HUGE_VAL, 1.0, NAN}));
    s.add("special_values/alpha=0", {{"self", s.tensor({67})}, {"other", special}, {"alpha", 0}});
  } else {
    // An int64 alpha of this size does not survive a trip through a double.
    add("large", facts(s.dtype()).highest / 2 + 2);
  }
}

/// A subset of alphas(), for the ops that share the kernel of add.Tensor.
void some_alphas(Sampler& s) {
  small_samples(alphas, [](const Sample& sample) {
    return sample.name.starts_with("alpha/3") || sample.name.find('/') == sample.name.rfind('/');
  })(s);
}

void alphas_of_a_number(Sampler& s) {
  const auto add = [&](std::string_view spelling, const Value& alpha) {
    s.add(text("alpha/{}", spelling), {{"self", s.tensor({131})}, {"other", 7}, {"alpha", alpha}});
  };
  add("3", 3);
  add("0", 0);
  if (!is_whole(s.dtype())) add("-2.5", -2.5);
}

Generator wrong_alphas(std::optional<int64_t> number = std::nullopt) {
  return [=](Sampler& s) {
    const Arguments call = {{"self", s.tensor({5})}, {"other", number ? Value(*number) : s.tensor({5})}};
    if (is_whole(s.dtype())) s.add("floating_alpha", call.with({{"alpha", 0.5}}));
    if (s.dtype() != DType::boolean) s.add("bool_alpha", call.with({{"alpha", true}}));
  };
}

void divisions(Sampler& s) {
  const auto call = [&](int64_t length, const Fill& self, const Fill& other) {
    return Arguments{{"self", s.tensor({length}, self)}, {"other", s.tensor({length}, other)}};
  };
  const DTypeFacts& type = facts(s.dtype());
  if (s.floating()) {
    // The rounded quotient is an integer, while the exact one is slightly more or less.
    add_dense_and_strided(s, "near_multiples", call(131, fill::ramp(-6.5, 0.1), fill::values({0.1, -0.1})));
    add_dense_and_strided(s, "multiples", call(131, fill::integers(-5, 5, 21), fill::values({3.0, -7.0})));
    add_dense_and_strided(
        s, "large_quotient",
        call(131, fill::exponents(6, std::min(type.precision + 2, 40)), fill::uniform(1, 3)));
    const double largest = largest_exact_floor(s.dtype());
    add_dense_and_strided(s, "whole_quotient_just_fits",
                          call(131, fill::uniform(1.5 * largest, 2.9 * largest), fill::values({3.0, -3.0})));
    add_dense_and_strided(s, "quotient_overflows",
                          call(65, fill::constant(type.max / 2), fill::constant(0.25)));
    add_dense_and_strided(s, "zero_divisor", call(67, fill::normal(), fill::values({0.0, -0.0, 2.0})));
    return;
  }
  if (s.dtype() == DType::boolean || s.complex()) return;
  const Fill any = fill::integers(type.lowest + 1, type.highest);
  add_dense_and_strided(s, "large_quotient", call(131, any, fill::integers(1, 9)));
  s.add("zero_divisor", call(3, ordinary(s.dtype()), fill::values({2.0, 0.0})), Outcome::as_reference);
  if (type.lowest == 0) return;
  s.add("minus_one", call(67, any, fill::constant(-1.0)));
  s.add("lowest_by_minus_one", call(3, fill::constant(type.lowest), fill::constant(-1.0)),
        Outcome::as_reference);
}

void divisions_by_a_number(Sampler& s) {
  if (!s.floating()) return;
  // Multiplying by the reciprocal gives slightly less than some of these quotients.
  add_dense_and_strided(s, "multiples",
                        {{"self", s.tensor({131}, fill::integers(-5, 5, 49))}, {"other", 49}});
  add_dense_and_strided(s, "near_multiples",
                        {{"self", s.tensor({131}, fill::ramp(-6.5, 0.1))}, {"other", 0.1}});
}

std::vector<Variant> rounding_modes(DType dtype) {
  const Variant plain = {"", {{"rounding_mode", none}}};
  const Variant trunc = {"trunc", {{"rounding_mode", "trunc"}}};
  const Variant floor = {"floor", {{"rounding_mode", "floor"}}};
  if (dtype == DType::boolean || is_complex(dtype)) return {plain};
  // The first variant gets the most samples. True division only converts integers to float, so for them
  // "floor" comes first.
  return is_floating(dtype) ? std::vector{plain, trunc, floor} : std::vector{floor, trunc, plain};
}

void div_samples(Sampler& s) {
  binary({.variants = rounding_modes(s.dtype()),
          .own = all_of({divisions, complex_extremes}),
          .divides = true})(s);
}

void div_by_number_samples(Sampler& s) {
  with_number("self", "other", rounding_modes(s.dtype()), divisions_by_a_number)(s);
}

/// floor_divide has the kernel of div.Tensor_mode, so the sizes and layouts of one dtype are enough.
Generator floor_divide_samples() {
  return small_samples(thinned(
      binary({.own = divisions, .divides = true}),
      {.rules = {{.dtypes = {DType::float32}},
                 {.axes = {Axis::layout}, .prefixes = {"size/", "broadcast/"}, .one_in = Thinning::never}}}));
}

Generator unknown_mode(std::optional<int64_t> number = std::nullopt) {
  return [=](Sampler& s) {
    const TensorSpec ones = s.tensor({5}, fill::constant(1.0));
    s.add("rounding_mode=ceil",
          {{"self", ones}, {"other", number ? Value(*number) : ones}, {"rounding_mode", "ceil"}});
  };
}

Generator two_bools() { return wrong_dtype(DType::boolean, {"self", "other"}); }
Generator bool_and_true() { return wrong_dtype(DType::boolean, {"self"}, {{"other", true}}); }

// The in-place and `out=` forms of add.Tensor keep every small sample, and so test the loop that the other
// ops share.
const bool add_registered = register_ops({
    promoting({.name = "aten::add.Tensor",
               .dtypes = all_types(),
               .samples = binary({.own = alphas}),
               .invalid = all_of({sizes_do_not_broadcast(), wrong_alphas()}),
               .reference = reference::add,
               .accuracy = {.exact = is_plain_sum},
               .in_place = "aten::add_.Tensor",
               .out = {"aten::add.out"}}),
});

const bool registered = register_ops(
    elementwise_forms(),
    {
        promoting({.name = "aten::add.Scalar",
                   .dtypes = all_types(),
                   .samples = with_number("self", "other", {{}}, alphas_of_a_number),
                   .invalid = wrong_alphas(2),
                   .reference = reference::add,
                   .in_place = "aten::add_.Scalar"}),
        promoting({.name = "aten::sub.Tensor",
                   .dtypes = with_complex(numeric_types()),
                   .samples = elementwise({.own = some_alphas}),
                   .invalid = all_of({sizes_do_not_broadcast(), wrong_alphas(), two_bools()}),
                   .reference = reference::sub,
                   .accuracy = {.exact = is_plain_sum},
                   .in_place = "aten::sub_.Tensor",
                   .out = {"aten::sub.out"}}),
        promoting({.name = "aten::sub.Scalar",
                   .dtypes = with_complex(numeric_types()),
                   .samples = with_number("self", "other", {{}}, alphas_of_a_number),
                   .invalid = all_of({wrong_alphas(2), bool_and_true()}),
                   .reference = reference::sub,
                   .in_place = "aten::sub_.Scalar"}),
        promoting({.name = "aten::rsub.Scalar",
                   .dtypes = with_complex(numeric_types()),
                   .samples = with_number("self", "other", {{}}, alphas_of_a_number),
                   .invalid = all_of({wrong_alphas(2), bool_and_true()}),
                   .reference = reference::rsub}),
        promoting({.name = "aten::mul.Tensor",
                   .dtypes = all_types(),
                   .samples = binary({.own = complex_extremes}),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::mul,
                   .accuracy = {.exact = one_real_dtype},
                   .in_place = "aten::mul_.Tensor",
                   .out = {"aten::mul.out"}}),
        promoting({.name = "aten::mul.Scalar",
                   .dtypes = all_types(),
                   .samples = with_number(),
                   .reference = reference::mul,
                   .in_place = "aten::mul_.Scalar"}),
        promoting(
            {.name = "aten::div.Tensor",
             .dtypes = all_types(),
             .samples = elementwise({.own = complex_extremes}),
             .invalid = sizes_do_not_broadcast(),
             .reference = reference::div,
             .accuracy = {.exact = one_real_dtype,
                          .tolerances = {operand_precision(reference::div, reference::self_and_other()),
                                         {Allowance::approximate_division, accept_approximate_quotient}}},
             .in_place = "aten::div_.Tensor",
             .out = {"aten::div.out"}},
            {.converts_integers = true}),
        promoting({.name = "aten::div.Scalar",
                   .dtypes = all_types(),
                   .samples = with_number(),
                   .reference = reference::div,
                   .in_place = "aten::div_.Scalar"},
                  {.converts_integers = true}),
        promoting({.name = "aten::div.Tensor_mode",
                   .dtypes = all_types(),
                   .samples = div_samples,
                   .invalid =
                       all_of({sizes_do_not_broadcast({{"rounding_mode", none}}), unknown_mode(),
                               wrong_dtype(DType::boolean, {"self", "other"}, {{"rounding_mode", "floor"}})}),
                   .reference = reference::div,
                   .accuracy = quotient_accuracy(),
                   .in_place = "aten::div_.Tensor_mode",
                   .out = {"aten::div.out_mode"}}),
        promoting({.name = "aten::div.Scalar_mode",
                   .dtypes = all_types(),
                   .samples = div_by_number_samples,
                   .invalid = unknown_mode(2),
                   .reference = reference::div,
                   .accuracy = quotient_accuracy()}),
        promoting({.name = "aten::floor_divide",
                   .dtypes = numeric_types(),
                   .samples = floor_divide_samples(),
                   .invalid = all_of({sizes_do_not_broadcast(), two_bools()}),
                   .reference = reference::floor_divide,
                   .accuracy = {.exact = has_exact_floors}}),
        promoting({.name = "aten::remainder.Tensor",
                   .dtypes = numeric_types(),
                   .samples = binary({.own = divisions, .divides = true}),
                   .invalid = all_of({sizes_do_not_broadcast(), two_bools()}),
                   .reference = reference::remainder,
                   .accuracy = {.exact = one_real_dtype},
                   .in_place = "aten::remainder_.Tensor",
                   .out = {"aten::remainder.Tensor_out"}}),
        promoting({.name = "aten::remainder.Scalar",
                   .dtypes = numeric_types(),
                   .samples = with_number("self", "other", {{}}, divisions_by_a_number),
                   .invalid = bool_and_true(),
                   .reference = reference::remainder,
                   .in_place = "aten::remainder_.Scalar"}),
        promoting({.name = "aten::fmod.Tensor",
                   .dtypes = numeric_types(),
                   .samples = binary({.own = divisions, .divides = true}),
                   .invalid = all_of({sizes_do_not_broadcast(), two_bools()}),
                   .reference = reference::fmod,
                   .accuracy = {.exact = one_real_dtype},
                   .in_place = "aten::fmod_.Tensor",
                   .out = {"aten::fmod.Tensor_out"}}),
        promoting({.name = "aten::fmod.Scalar",
                   .dtypes = numeric_types(),
                   .samples = with_number("self", "other", {{}}, divisions_by_a_number),
                   .invalid = bool_and_true(),
                   .reference = reference::fmod,
                   .in_place = "aten::fmod_.Scalar"}),
    });

}  // namespace
}  // namespace crossref::inline opinfo::binary_ops
