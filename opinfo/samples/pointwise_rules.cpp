#include "opinfo/samples/pointwise_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace crossref::inline opinfo {
namespace {

using reference::OperandNames;

/// The arguments of the first sample whose name has this prefix, or no arguments if there is none.
Arguments first_call(Sampler& s, std::string_view start) {
  const auto found =
      std::ranges::find_if(s.samples(), [&](const Sample& sample) { return sample.name.starts_with(start); });
  return found == s.samples().end() ? Arguments() : found->args;
}

/// Adds calls in which every tensor is both sliced and offset. They stand in for the many sizes and layouts
/// that a form drops in most dtypes. One has ties, since a test for equality is otherwise false everywhere.
void all_sliced_and_offset(Sampler& s) {
  for (const auto& [source, suffix] : {std::pair{"size/129", ""}, {"ties/", "/ties"}}) {
    Arguments call = first_call(s, source);
    if (call.items.empty()) continue;
    int64_t offset = 0;
    call.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
      if (tensor.sizes.empty()) return;
      tensor.sizes = {7, 41};
      tensor.offset = ++offset;
      tensor.strides = Shape{82 + offset, 2};
    });
    s.add(text("layout/7x41/sliced,offset{}", suffix), std::move(call));
  }
}

/// Adds calls in which `out` is the same tensor as an operand other than `self`. A kernel that makes several
/// passes may overwrite that operand before it has read it.
void outs_that_are_operands(Sampler& s, const std::string& out) {
  const Arguments call = first_call(s, "size/129");
  call.for_each_tensor([&](const std::string& name, const TensorSpec& operand) {
    TensorSpec view = call.tensor(out);
    if (name == "self" || name == out || operand.dtype != view.dtype) return;
    view.view_of = name;
    s.add(text("shared_storage/{}:is_{}", out, name), call.with({{out, view}}));
  });
}

void adjust_elementwise_in_place(const OpInfo& /*op*/, OpInfo& form) {
  form.samples = all_of({form.samples, all_sliced_and_offset});
}

void adjust_elementwise_out(const OpInfo& op, OpInfo& form) {
  form.samples = all_of({form.samples, all_sliced_and_offset,
                         [out = op.out.args[0]](Sampler& s) { outs_that_are_operands(s, out); }});
}

bool slices_only_self(const Sample& sample) { return sample.name == "layout/5x40/self:sliced"; }

}  // namespace

bool one_real_dtype(const Args& args) {
  const Array* self = args.optional_tensor("self");
  const Array* other = args.optional_tensor("other");
  return self != nullptr && other != nullptr && self->dtype == other->dtype && !is_complex(self->dtype);
}

void prefer_nearer(const Array& also_right, const Array& got, Array& want) {
  // An in-place form has already converted `want` to the dtype of `self`.
  const Array other = is_whole(also_right.dtype) ? reference::promoted(also_right, want.dtype) : also_right;
  for (std::size_t i = 0; i < std::min(want.whole.size(), other.whole.size()); ++i) {
    if (other.whole[i] == got.whole[i]) want.whole[i] = got.whole[i];
  }
  for (std::size_t i = 0; i < want.real.size(); ++i) {
    const auto distance = [&](double exact) {
      const double value = round_to(want.dtype, exact);
      if (value == got.real[i] || (std::isnan(value) && std::isnan(got.real[i]))) return 0.0;
      return std::fmin(std::abs(value - got.real[i]), HUGE_VAL);
    };
    if (distance(other.real[i]) < distance(want.real[i])) want.real[i] = other.real[i];
  }
}

std::optional<Args> with_wider_operands(const Args& args, const OperandNames& names, DType result) {
  DType dtype = reference::promoted_type(args, names);
  if (is_whole(dtype) && is_floating(result)) dtype = result;
  const auto is_converted = [&](const std::string& name) {
    const Array* tensor = args.optional_tensor(name);
    if (tensor != nullptr) return tensor->dtype != dtype && !is_whole(dtype);
    return args.has(name) && (!is_whole(dtype) || !reference::number_fits(args, name, dtype));
  };
  if (std::ranges::none_of(names, is_converted)) return std::nullopt;
  const DType wider = is_whole(dtype)  ? DType::int64
                      : is_half(dtype) ? DType::float32
                                       : promote(dtype, DType::float64);
  Args call = args;
  for (const std::string& name : names) {
    if (args.has(name)) call.set(name, reference::promoted(reference::as_array(args, name), wider));
  }
  return call;
}

Tolerance operand_precision(const Formula& formula, const OperandNames& names) {
  return {Allowance::operand_precision, [=](const Args& args, const std::vector<Array>& got, Outputs& want) {
            if (const auto call = with_wider_operands(args, names, want[0].value.dtype)) {
              prefer_nearer(formula(*call)[0].value, got[0], want[0].value);
            }
          }};
}

Tolerance flushed_input(Formula formula) {
  const auto accept = [formula = std::move(formula)](const Args& args, const std::vector<Array>& got,
                                                     Outputs& want) {
    const Array& x = args.tensor("self");
    const auto is_subnormal = [](double v) {
      return v != 0 && std::abs(v) < std::numeric_limits<float>::min();
    };
    if (!is_floating(x.dtype) || facts(x.dtype).min_exponent != -126 ||
        std::ranges::none_of(x.real, is_subnormal))
      return;
    Args flushed = args;
    for (double& value : flushed.tensor("self").real) value *= is_subnormal(value) ? 0 : 1;
    const Array other = formula(flushed)[0].value;
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (is_subnormal(x.real[i]) && got[0].at(i) == other.at(i)) want[0].allow(i, Leeway::any);
    }
  };
  return {Allowance::flushed_input, accept};
}

Tolerance vanishing_sigmoid() {
  return {Allowance::vanishing_sigmoid, [](const Args& args, const std::vector<Array>& got, Outputs& want) {
            Array& y = want[0].value;
            const Array& x = args.tensor("self");
            const int64_t parts = is_complex(y.dtype) ? 2 : 1;
            const double edge = std::min(facts(y.dtype).min_exponent, -126) * std::log(2.0);
            for (int64_t i = 0; i < std::ssize(y.real); ++i) {
              const double ratio = got[0].real[i] / y.real[i];
              if (x.at(i - i % parts) < edge && ratio >= 0 && ratio <= 2) y.real[i] = got[0].real[i];
            }
          }};
}

LayoutRule like_converted(OperandNames names, bool converts_integers) {
  const LayoutRule rule = layout::like_operands(names);
  std::erase(names, "condition");
  return [=, names = std::move(names)](const LayoutQuestion& question) {
    const Args& args = question.args;
    const bool true_division = args.find("rounding_mode") != nullptr && !args.has("rounding_mode");
    const DType dtype = converts_integers || true_division ? reference::promoted_floating_type(args, names)
                                                           : reference::promoted_type(args, names);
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

OpInfo promoting(OpInfo op, const PromotedOperands& promoted) {
  if (!op.layout) op.layout = like_converted(promoted.operands, promoted.converts_integers);
  if (!op.accuracy.accepts_alternatives())
    op.accuracy.tolerances = {operand_precision(op.reference, promoted.operands)};
  return op;
}

FormRules elementwise_forms() {
  const Thinning few = {
      .rules = {{.axes = {Axis::crossed},
                 .prefixes = {"size/129", "ties/", "kinks", "special_values/all", "number/0.1", "number/nan",
                              "number/-inf", "weight/small_and_large"},
                 .test = slices_only_self},
                {.dtypes = {DType::float32, DType::int32},
                 .prefixes = {"layout/5x40/", "mix/0", "broadcast/", "promotion/", "shared_storage/",
                              "size/scalar", "size/7", "alpha/3"},
                 .test = is_empty_size}},
      .otherwise = Thinning::never,
      // One variant is enough to test the layouts of `out`.
      .out_layouts = {.limit = 1}};
  return {.in_place = {few, adjust_elementwise_in_place}, .out = {few, adjust_elementwise_out}};
}

FormRules unary_forms() {
  const Thinning few = {
      .rules = {{.dtypes = {DType::float32}, .axes = {Axis::layout}},
                // Only float32 keeps the layouts of four and five dimensions.
                {.prefixes = {"layout/2x"}, .one_in = Thinning::never},
                {.axes = {Axis::layout, Axis::mix, Axis::crossed},
                 .prefixes = {"size/scalar", "size/129", "size/3x1367", "special_values/all"},
                 .test = is_empty_size}},
      .otherwise = Thinning::never};
  return {.in_place = {few}, .out = {few}};
}

FormRules common_unary_forms() { return {.out = unary_forms().out}; }

FormRules idempotent_unary_forms(bool (*applies)(DType)) {
  FormRules forms = unary_forms();
  forms.in_place.adjust = [applies](const OpInfo& /*op*/, OpInfo& form) {
    form.samples = [all = form.samples, applies](Sampler& s) {
      all(s);
      for (Sample& sample : s.samples()) {
        if (!applies(s.dtype()) || sample.name != "invalid/self_shares_memory") continue;
        sample.name = "self_shares_memory";
        sample.outcome = Outcome::either;
      }
    };
    form.reference = [formula = form.reference, applies](Args args) {
      Array& self = args.tensor("self");
      const bool is_shared = applies(self.dtype) && is_expanded(self.sizes, self.strides);
      if (is_shared) self.strides = contiguous_strides(self.sizes);
      Outputs results = formula(args);
      results[0].may_raise = results[0].may_raise || is_shared;
      return results;
    };
  };
  return forms;
}

}  // namespace crossref::inline opinfo
