// Arithmetic on two tensors, and the choice between two.
#include "reference/binary.h"

#include <cmath>

#include "opinfo/op_info.h"
#include "opinfo/pointwise.h"

namespace crossref {
namespace {

/// A result of mixed dtypes may be rounded twice.
bool one_dtype(const Args& args) { return args.tensor("self").dtype == args.tensor("other").dtype; }

bool has_mode(const Args& args, std::string_view mode) {
  return args.has("rounding_mode") && args.word("rounding_mode") == mode;
}

/// Takes each element of `also_right` that is nearer to the kernel's than that of `want` is.
void prefer_nearer(const Array& also_right, const Array& got, Array& want) {
  for (std::size_t i = 0; i < want.real.size(); ++i) {
    const auto distance = [&](double exact) {
      const double value = round_to(want.dtype, exact);
      if (value == got.real[i] || (std::isnan(value) && std::isnan(got.real[i]))) return 0.0;
      return std::fmin(std::abs(value - got.real[i]), HUGE_VAL);
    };
    if (distance(also_right.real[i]) < distance(want.real[i])) want.real[i] = also_right.real[i];
  }
}

/// The call with both operands converted to a type that is wider than its floating result, if that can
/// matter.
std::optional<Args> widened(const Args& args, DType result) {
  const Array& self = args.tensor("self");
  const Array& other = args.tensor("other");
  if (!is_floating(result) || (self.dtype == result && other.dtype == result)) return std::nullopt;
  const DType wider = is_half(result) ? DType::float32 : DType::float64;
  return args.with({{"self", cast(self, wider)}, {"other", cast(other, wider)}});
}

Choice operand_precision(const Formula& formula) {
  return {
      .reason = "an operand of another dtype may be rounded to the result's first, or kept more precisely",
      .settle = [formula](const Args& args, const std::vector<Array>& got, Outputs& want) {
        if (const auto call = widened(args, want[0].value.dtype)) {
          prefer_nearer(formula(*call)[0].value, got[0], want[0].value);
        }
      }};
}

void settle_quotient(const Args& args, const std::vector<Array>& got, Outputs& want) {
  Array& quotient = want[0].value;
  operand_precision(reference::div).settle(args, got, want);
  if (!is_floating(quotient.dtype) || !has_mode(args, "trunc")) return;
  for (const Args& call : {args, widened(args, quotient.dtype).value_or(args)}) {
    const Array unrounded = reference::div(call.with({{"rounding_mode", none}}))[0].value;
    for (const DType dtype : {quotient.dtype, promote(quotient.dtype, DType::float32)}) {
      Array truncated = cast(unrounded, dtype);
      for (double& value : truncated.real) value = std::trunc(value);
      prefer_nearer(truncated, got[0], quotient);
    }
  }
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
  if (s.floating()) {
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

void wrong_alphas(Sampler& s) {
  const Arguments call = {{"self", s.tensor({5})}, {"other", s.tensor({5})}};
  if (!s.floating()) s.add("floating_alpha", call.with({{"alpha", 0.5}}));
  if (s.dtype() != DType::boolean) s.add("bool_alpha", call.with({{"alpha", true}}));
}

void divisions(Sampler& s) {
  const auto call = [&](int64_t length, const Fill& self, const Fill& other) {
    return Arguments{{"self", s.tensor({length}, self)}, {"other", s.tensor({length}, other)}};
  };
  const DTypeFacts& type = facts(s.dtype());
  if (s.floating()) {
    // The rounded quotient is whole, and the exact one a little more or less.
    add_dense_and_strided(s, "near_multiples", call(131, fill::ramp(-6.5, 0.1), fill::values({0.1, -0.1})));
    add_dense_and_strided(s, "multiples", call(131, fill::integers(-5, 5, 21), fill::values({3.0, -7.0})));
    add_dense_and_strided(
        s, "large_quotient",
        call(131, fill::exponents(6, std::min(type.precision + 2, 40)), fill::uniform(1, 3)));
    add_dense_and_strided(s, "quotient_overflows",
                          call(65, fill::constant(type.max / 2), fill::constant(0.25)));
    add_dense_and_strided(s, "zero_divisor", call(67, fill::normal(), fill::values({0.0, -0.0, 2.0})));
    return;
  }
  if (s.dtype() == DType::boolean) return;
  const Fill any = fill::integers(type.lowest + 1, type.highest);
  add_dense_and_strided(s, "large_quotient", call(131, any, fill::integers(1, 9)));
  s.add("zero_divisor", call(3, ordinary(s.dtype()), fill::values({2.0, 0.0})), Outcome::as_reference);
  if (type.lowest == 0) return;
  s.add("minus_one", call(67, any, fill::constant(-1.0)));
  s.add("lowest_by_minus_one", call(3, fill::constant(type.lowest), fill::constant(-1.0)),
        Outcome::as_reference);
}

Generator div_samples() {
  const Variant plain = {"", {{"rounding_mode", none}}};
  const Variant trunc = {"trunc", {{"rounding_mode", "trunc"}}};
  const Variant floor = {"floor", {{"rounding_mode", "floor"}}};
  return [=](Sampler& s) {
    std::vector<Variant> variants = {plain, trunc, floor};
    if (s.dtype() == DType::boolean) {
      variants = {plain};
    } else if (!s.floating()) {
      // True division only converts integers, so the fullest set of samples goes to another mode.
      variants = {floor, trunc, plain};
    }
    binary({.variants = variants, .own = divisions, .divides = true})(s);
  };
}

void unknown_mode(Sampler& s) {
  const TensorSpec ones = s.tensor({5}, fill::constant(1.0));
  s.add("rounding_mode=ceil", {{"self", ones}, {"other", ones}, {"rounding_mode", "ceil"}});
}

TensorSpec mask(Shape sizes, Fill fill = fill::integers(0, 1)) {
  return {.dtype = DType::boolean, .sizes = std::move(sizes), .fill = std::move(fill)};
}

void where_samples(Sampler& s) {
  binary()(s);
  for (Sample& sample : s.samples()) {
    const Shape sizes =
        reference::broadcast_sizes(sample.args.tensor("self").sizes, sample.args.tensor("other").sizes);
    sample.args.set("condition", mask(sizes));
    if (sample.repeat) sample.repeat->args.emplace_back("condition");
  }
  const auto call = [&](const TensorSpec& condition, const Shape& self, const Shape& other) {
    return Arguments{{"condition", condition}, {"self", s.tensor(self)}, {"other", s.tensor(other)}};
  };
  const Shape sizes = {2, 3, 1, 20};
  for (const Arrangement arrangement : all_arrangements()) {
    if (const auto condition = arranged(mask(sizes), arrangement)) {
      s.add(text("layout/{}/condition:{}", label(sizes), name(arrangement)), call(*condition, sizes, sizes));
    }
  }
  for (const Shape& fewer : {Shape{}, {67}, {3, 1}, {2, 1, 1}}) {
    s.add("broadcast/condition:" + label(fewer), call(mask(fewer), {3, 67}, {3, 67}));
  }
  s.add("broadcast/scalar,scalar", call(mask({3, 67}), {}, {}));
  s.add("broadcast/each_its_own", call(mask({4, 1, 1}), {5, 1}, {6}));
  s.add("all_true", call(mask({67}, fill::constant(1.0)), {67}, {67}));
  s.add("all_false", call(mask({67}, fill::constant(0.0)), {67}, {67}));
}

void wrong_conditions(Sampler& s) {
  const Arguments call = {{"condition", mask({4})}, {"self", s.tensor({5})}, {"other", s.tensor({5})}};
  s.add("condition_does_not_broadcast", call);
  wrong_dtype(DType::float32, {"condition"}, call)(s);
}

/// A kernel may convert an operand as it loads it, or first make a dense copy, as ATen does on the CPU.
LayoutRule like_converted(const std::vector<std::string>& names) {
  return [rule = layout::like_operands(names)](const LayoutQuestion& question) {
    const Args& args = question.args;
    DType dtype = reference::result_type(args.tensor("self"), args.tensor("other"));
    const bool true_division = args.find("rounding_mode") != nullptr && !args.has("rounding_mode");
    if (true_division && is_whole(dtype)) dtype = DType::float32;
    Args converted;
    for (const auto& [name, value] : args.items) {
      const auto* operand = value.as<Array>();
      if (operand == nullptr) continue;
      const bool is_copied = name != "condition" && operand->dtype != dtype;
      const Shape strides =
          is_copied ? layout::preserve(name)({args, 0, operand->sizes, question.device}).strides[0]
                    : operand->strides;
      converted.set(name, Array{.sizes = operand->sizes, .strides = strides});
    }
    Layout allowed = rule(question);
    const Shape copied = rule({converted, 0, question.sizes, question.device}).strides[0];
    if (!same_strides(question.sizes, copied, allowed.strides[0])) allowed.strides.push_back(copied);
    return allowed;
  };
}

const LayoutRule like_both = like_converted({"self", "other"});

const bool registered = register_ops({
    {
        .name = "aten::add.Tensor",
        .dtypes = real_types(),
        .samples = binary({.own = alphas}),
        .invalid = all_of({sizes_do_not_broadcast(), wrong_alphas}),
        .reference = reference::add,
        .layout = like_both,
        .accuracy = {.exact = [](const Args& args) { return one_dtype(args) && args.number("alpha") == 1; },
                     .choice = operand_precision(reference::add)},
        .in_place = "aten::add_.Tensor",
        .out = {"aten::add.out"},
    },
    {
        .name = "aten::mul.Tensor",
        .dtypes = real_types(),
        .samples = binary(),
        .invalid = sizes_do_not_broadcast(),
        .reference = reference::mul,
        .layout = like_both,
        .accuracy = {.exact = one_dtype, .choice = operand_precision(reference::mul)},
    },
    {
        .name = "aten::div.Tensor_mode",
        .dtypes = real_types(),
        .samples = div_samples(),
        .invalid = all_of({sizes_do_not_broadcast({{"rounding_mode", none}}), unknown_mode,
                           wrong_dtype(DType::boolean, {"self", "other"}, {{"rounding_mode", "floor"}})}),
        .reference = reference::div,
        .layout = like_both,
        // Floor division takes several steps, whose rounding shows in a quotient too large to have a
        // fraction.
        .accuracy = {.exact = [](const Args& args) { return one_dtype(args) && !has_mode(args, "floor"); },
                     .choice = {"a quotient may be rounded before it is truncated, and an operand of another "
                                "dtype may or may not be rounded to the result's",
                                settle_quotient}},
    },
    {
        .name = "aten::remainder.Tensor",
        .dtypes = numeric_types(),
        .samples = binary({.own = divisions, .divides = true}),
        .invalid = all_of({sizes_do_not_broadcast(), wrong_dtype(DType::boolean, {"self", "other"})}),
        .reference = reference::remainder,
        .layout = like_both,
        .accuracy = {.exact = one_dtype, .choice = operand_precision(reference::remainder)},
    },
    {
        .name = "aten::fmod.Tensor",
        .dtypes = numeric_types(),
        .samples = binary({.own = divisions, .divides = true}),
        .invalid = all_of({sizes_do_not_broadcast(), wrong_dtype(DType::boolean, {"self", "other"})}),
        .reference = reference::fmod,
        .layout = like_both,
        .accuracy = {.exact = one_dtype, .choice = operand_precision(reference::fmod)},
    },
    {
        .name = "aten::where.self",
        .dtypes = real_types(),
        .samples = where_samples,
        .invalid = all_of({sizes_do_not_broadcast({{"condition", mask({})}}), wrong_conditions}),
        .reference = reference::where,
        .layout = like_converted({"condition", "self", "other"}),
        .accuracy = {.exact = always},
    },
});

}  // namespace
}  // namespace crossref
