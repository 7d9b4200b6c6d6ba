// Ops that select elements by a mask: where and masked_fill.
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"
#include "reference/comparison.h"

namespace crossref::inline opinfo::comparison_masked_ops {
namespace {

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

/// `value` converts a number to the op's `value` argument, which is either a Scalar or a tensor.
Generator masked_fill_samples(Value (*value)(const Sampler&, const Value& number)) {
  return [=](Sampler& s) {
    elementwise({.tensors = {"self", "mask"}, .promotes = false})(s);
    std::erase_if(s.samples(), [](const Sample& sample) {
      return sample.name.starts_with("shared_storage/") || sample.name.ends_with("/131/mask");
    });
    for (Sample& sample : s.samples()) {
      sample.args.tensor("mask").dtype = DType::boolean;
      sample.args.tensor("mask").fill = fill::integers(0, 1);
      sample.args.set("value", value(s, 77));
    }
    const auto add = [&](const char* name, const Value& number, const Fill& chosen = fill::integers(0, 1)) {
      s.add(name, {{"self", s.tensor({67})}, {"mask", mask({67}, chosen)}, {"value", value(s, number)}});
    };
    add("all_true", 77, fill::constant(1.0));
    add("all_false", 77, fill::constant(0.0));
    add("number/0", 0);
    add("number/2.7", 2.7);
    if (is_whole(s.dtype())) add("number/highest", facts(s.dtype()).highest);
    if (!s.floating()) return;
    add("number/lowest", -facts(s.dtype()).max);
    add("number/-inf", -HUGE_VAL);
    add("number/nan", std::nan(""));
  };
}

Value as_number(const Sampler& /*s*/, const Value& number) { return number; }

Value as_tensor(const Sampler& s, const Value& number) {
  const auto* real = number.as<double>();
  TensorSpec tensor =
      s.tensor({}, real != nullptr ? fill::constant(*real) : fill::constant(*number.as<int64_t>()));
  tensor.offset = 1;
  return tensor;
}

Generator wrong_masks(Value (*value)(const Sampler&, const Value& number)) {
  return [=](Sampler& s) {
    const Arguments call = {{"self", s.tensor({5})}, {"mask", mask({4})}, {"value", value(s, 1)}};
    s.add("mask_does_not_broadcast", call);
    wrong_dtype(DType::float32, {"mask"}, call)(s);
    if (call.optional_tensor("value") == nullptr) return;
    s.add("value_has_a_dimension", call.with({{"mask", mask({5})}, {"value", s.tensor({5})}}));
  };
}

/// ATen's masked_fill_ only warns if elements of `self` share memory, and does not define the result.
FormRules masked_forms() {
  FormRules forms = elementwise_forms();
  forms.in_place.adjust = [usual = forms.in_place.adjust](const OpInfo& op, OpInfo& form) {
    usual(op, form);
    form.samples =
        adapted(form.samples, [](Sample& sample) { return sample.name != "invalid/self_shares_memory"; });
    form.reference = [formula = form.reference](const Args& args) {
      const Array& self = args.tensor("self");
      if (self.numel() > 0 && is_expanded(self.sizes, self.strides))
        throw Undefined("elements of self share memory");
      return formula(args);
    };
  };
  return forms;
}

const bool registered = register_ops(
    masked_forms(),
    {
        promoting({.name = "aten::where.self",
                   .dtypes = all_types(),
                   .samples = where_samples,
                   .invalid = all_of({sizes_do_not_broadcast({{"condition", mask({})}}), wrong_conditions}),
                   .reference = reference::where,
                   .layout = like_converted({"condition", "self", "other"}),
                   .accuracy = {.exact = always},
                   .out = {"aten::where.self_out"}}),
        promoting({.name = "aten::masked_fill.Scalar",
                   .dtypes = all_types(),
                   .samples = masked_fill_samples(as_number),
                   .invalid = wrong_masks(as_number),
                   .reference = reference::masked_fill,
                   .layout = layout::contiguous,
                   .accuracy = {.exact = always},
                   .in_place = "aten::masked_fill_.Scalar"},
                  {.operands = {"self"}}),
        promoting({.name = "aten::masked_fill.Tensor",
                   .dtypes = all_types(),
                   .samples = masked_fill_samples(as_tensor),
                   .invalid = wrong_masks(as_tensor),
                   .reference = reference::masked_fill,
                   .layout = layout::contiguous,
                   .accuracy = {.exact = always},
                   .in_place = "aten::masked_fill_.Tensor"},
                  {.operands = {"self"}}),
    });

}  // namespace
}  // namespace crossref::inline opinfo::comparison_masked_ops
