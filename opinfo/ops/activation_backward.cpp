// The backward ops of activations, and PReLU, whose slopes are a tensor.
#include "reference/activation_backward.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"

namespace crossref::inline opinfo::activation_backward_ops {
namespace {

struct Backward {
  std::string name;
  std::string out;  ///< The name of the `out=` form, if there is one.
  Formula reference;
  std::string gradient = "grad_output";
  std::string input = "self";
  std::vector<Variant> variants = {{}};
  /// Inputs at which the derivative jumps or vanishes, or a term of it overflows.
  std::vector<double> kinks;
  std::vector<DType> dtypes = floating_types();
  bool is_smooth = false;  ///< It needs samples over the whole range of its input.
  bool is_exact = false;
  /// The input's strides decide the result's layout, rather than those of `grad_output`.
  bool input_leads = false;
  Arguments refused;  ///< Changes to the first variant that make it invalid.
};

void inputs(Sampler& s, const Backward& op) {
  if (!s.floating()) return;
  const auto add = [&](const std::string& name, int64_t length, const Fill& gradient, const Fill& input) {
    add_dense_and_strided(
        s, name, {{op.gradient, s.tensor({length}, gradient)}, {op.input, s.tensor({length}, input)}});
  };
  const DTypeFacts& type = facts(s.dtype());
  TensorSpec expanded = s.tensor({67});
  expanded.strides = Shape{0};
  s.add("broadcast/expanded_row", {{op.gradient, expanded}, {op.input, s.tensor({3, 67})}});
  std::vector<Number> near;
  for (const double kink : op.kinks) {
    const double step = kink == 0 ? std::ldexp(1.0, type.min_exponent) : std::ldexp(kink, 1 - type.precision);
    near.insert(near.end(), {kink - step, kink, kink + step});
  }
  if (!near.empty()) add("kinks", 131, fill::normal(), fill::values(near));
  // Gradients as large as under loss scaling, where a partial product may overflow although the result does
  // not.
  add("large_gradient", 131, fill::uniform(type.max / 16, type.max / 8), fill::ramp(-4, 1.0 / 16));
  add("special_values/only_nan", 131, fill::uniform(1, 2), fill::constant(std::nan("")));
  for (const auto& [name, fill] : whole_range(s.dtype())) {
    const bool is_wanted =
        op.is_smooth ? name != "range/subnormal" && name != "special_values/all" : name == "range/sweep";
    if (is_wanted) add(name, 2051, fill::normal(), fill);
  }
}

/// A kernel may propagate NaN inputs, but it must do so consistently. If it propagates only some, as when its
/// vector and scalar loops disagree, this removes the leeway at all of them.
void require_consistent_nans(const Array& input, const Array& got, Output& want) {
  if (!is_floating(got.dtype) || input.sizes != got.sizes || want.leeway.empty()) return;
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < got.real.size(); ++i) {
    if (std::isnan(input.real[i]) && want.leeway[i] == Leeway::nonfinite &&
        std::isfinite(round_to(got.dtype, want.value.real[i])))
      open.push_back(i);
  }
  if (std::ranges::none_of(open, [&](std::size_t i) { return std::isfinite(got.real[i]); })) return;
  for (const std::size_t i : open) want.leeway[i] = Leeway::none;
}

/// An op that passes the gradient only within a range may treat NaN as out of range, if it does so for every
/// NaN.
void let_nans_be_masked(const Array& input, const Array& got, Output& want) {
  if (!is_floating(got.dtype) || input.sizes != got.sizes) return;
  for (std::size_t i = 0; i < got.real.size(); ++i) {
    if (std::isnan(input.real[i]) && got.real[i] != 0) return;
  }
  for (std::size_t i = 0; i < got.real.size(); ++i) {
    if (std::isnan(input.real[i])) want.value.real[i] = 0;
  }
}

Choice one_rule_for_nan(const Backward& op) {
  return {.reason = "NaN inputs may all give NaN, or all count as out of range",
          .settle = [input = op.input, selects = op.is_exact](const Args& args, const std::vector<Array>& got,
                                                              Outputs& want) {
            if (!is_floating(args.tensor(input).dtype)) return;
            require_consistent_nans(args.tensor(input), got[0], want[0]);
            if (selects || args.has("eps")) let_nans_be_masked(args.tensor(input), got[0], want[0]);
          }};
}

OpInfo record(const Backward& op) {
  const reference::OperandNames tensors = {op.gradient, op.input};
  const auto refused = [op](Sampler& s) {
    if (op.refused.items.empty()) return;
    s.add(
        "arguments",
        op.variants[0].args.with(op.refused).with({{op.gradient, s.tensor({5})}, {op.input, s.tensor({5})}}));
  };
  return promoting({.name = op.name,
                    .dtypes = op.dtypes,
                    .samples = elementwise({.tensors = tensors,
                                            .variants = op.variants,
                                            .own = [op](Sampler& s) { inputs(s, op); },
                                            .promotes = false,
                                            .extremes = false}),
                    .invalid = all_of({last_does_not_broadcast(tensors, op.variants[0].args), refused}),
                    .reference = op.reference,
                    .accuracy = {.exact = op.is_exact ? always : nullptr,
                                 .choice = one_rule_for_nan(op),
                                 .tolerances = {operand_precision(op.reference, tensors)}},
                    .out = {op.out, {"grad_input"}}},
                   {.operands = op.input_leads ? reference::OperandNames{op.input, op.gradient} : tensors});
}

Arguments elu(double alpha, double scale, double input_scale, bool is_result) {
  return {{"alpha", alpha}, {"scale", scale}, {"input_scale", input_scale}, {"is_result", is_result}};
}

const reference::OperandNames self_and_weight = {"self", "weight"};
const reference::OperandNames prelu_gradient = {"self", "weight", "grad_output"};

/// The result has the layout of `self`, unless `self` is broadcast.
Layout prelu_layout(const LayoutQuestion& question) {
  const bool grows = question.args.tensor("self").sizes != question.sizes;
  return (grows ? layout::like_operands(self_and_weight) : layout::preserve("self"))(question);
}

const bool registered = register_ops(
    elementwise_forms(),
    {
        record({.name = "aten::sigmoid_backward",
                .out = "aten::sigmoid_backward.grad_input",
                .reference = reference::sigmoid_backward,
                .input = "output",
                .kinks = {0, 1},
                .dtypes = with_complex(floating_types())}),
        record({.name = "aten::tanh_backward",
                .out = "aten::tanh_backward.grad_input",
                .reference = reference::tanh_backward,
                .input = "output",
                .kinks = {-1, 1},
                .dtypes = with_complex(floating_types())}),
        record({.name = "aten::gelu_backward",
                .out = "aten::gelu_backward.grad_input",
                .reference = reference::gelu_backward,
                .variants = {{}, {"approximate=tanh", {{"approximate", "tanh"}}}},
                .is_smooth = true,
                .refused = {{"approximate", "erf"}}}),
        record({.name = "aten::silu_backward",
                .out = "aten::silu_backward.grad_input",
                .reference = reference::silu_backward,
                .is_smooth = true}),
        record({.name = "aten::mish_backward", .reference = reference::mish_backward, .is_smooth = true}),
        record({.name = "aten::softplus_backward",
                .out = "aten::softplus_backward.grad_input",
                .reference = reference::softplus_backward,
                .variants = {{"", {{"beta", 1}, {"threshold", 20}}},
                             {"beta=2,threshold=1", {{"beta", 2}, {"threshold", 1}}},
                             {"beta=-0.5,threshold=1000", {{"beta", -0.5}, {"threshold", 1000}}}},
                .kinks = {0.5, 20, -1600},
                .is_smooth = true}),
        record({.name = "aten::elu_backward",
                .out = "aten::elu_backward.grad_input",
                .reference = reference::elu_backward,
                .input = "self_or_result",
                .variants = {{"", elu(1.5, 1.25, 0.5, false)}, {"is_result", elu(1.5, 1.25, 0.5, true)}},
                .kinks = {0},
                .is_smooth = true,
                .refused = elu(-1, 1, 1, true)}),
        record({.name = "aten::threshold_backward",
                .out = "aten::threshold_backward.grad_input",
                .reference = reference::threshold_backward,
                .variants = {{"", {{"threshold", 0}}}, {"threshold=2", {{"threshold", 2}}}},
                .kinks = {0, 2},
                .dtypes = numeric_types(),
                .is_exact = true,
                .input_leads = true}),
        record({.name = "aten::leaky_relu_backward",
                .out = "aten::leaky_relu_backward.grad_input",
                .reference = reference::leaky_relu_backward,
                .variants = {{"", {{"negative_slope", 0.01}, {"self_is_result", false}}},
                             {"negative_slope=-2", {{"negative_slope", -2}, {"self_is_result", false}}},
                             {"self_is_result", {{"negative_slope", 0.25}, {"self_is_result", true}}}},
                .kinks = {0},
                .input_leads = true,
                .refused = {{"negative_slope", -2}, {"self_is_result", true}}}),
        record({.name = "aten::hardtanh_backward",
                .out = "aten::hardtanh_backward.grad_input",
                .reference = reference::hardtanh_backward,
                .variants = {{"", {{"min_val", -1}, {"max_val", 1}}},
                             {"-0.3,6", {{"min_val", -0.3}, {"max_val", 6}}}},
                .kinks = {-1, 1, -0.3, 6},
                .is_exact = true}),
        record({.name = "aten::hardsigmoid_backward",
                .out = "aten::hardsigmoid_backward.grad_input",
                .reference = reference::hardsigmoid_backward,
                .kinks = {-3, 3}}),
        record({.name = "aten::hardswish_backward",
                .reference = reference::hardswish_backward,
                .kinks = {-3, 3, -1.5}}),
        record({.name = "aten::hardshrink_backward",
                .out = "aten::hardshrink_backward.grad_input",
                .reference = reference::hardshrink_backward,
                .gradient = "grad_out",
                .variants = {{"", {{"lambd", 0.5}}}, {"lambd=0.3", {{"lambd", 0.3}}}},
                .kinks = {-0.5, 0.5, -0.3, 0.3},
                .is_exact = true}),
        record({.name = "aten::softshrink_backward",
                .out = "aten::softshrink_backward.grad_input",
                .reference = reference::softshrink_backward,
                .variants = {{"", {{"lambd", 0.5}}}, {"lambd=0.3", {{"lambd", 0.3}}}},
                .kinks = {-0.5, 0.5, -0.3, 0.3},
                .is_exact = true}),
        record({.name = "aten::logit_backward",
                .out = "aten::logit_backward.grad_input",
                .reference = reference::logit_backward,
                .variants = {{"", {{"eps", 0.125}}}, {"eps=none", {{"eps", none}}}},
                .kinks = {0, 0.125, 0.875, 1}}),
        promoting({.name = "aten::_prelu_kernel",
                   .dtypes = floating_types(),
                   .samples = elementwise({.tensors = self_and_weight, .promotes = false}),
                   .invalid = last_does_not_broadcast(self_and_weight),
                   .reference = reference::prelu_kernel,
                   .layout = prelu_layout,
                   .accuracy = {.exact = always}},
                  {.operands = self_and_weight}),
        promoting({.name = "aten::_prelu_kernel_backward",
                   .dtypes = floating_types(),
                   .samples = elementwise({.tensors = prelu_gradient, .promotes = false}),
                   .invalid = last_does_not_broadcast(prelu_gradient),
                   .reference = reference::prelu_kernel_backward,
                   .accuracy = {.exact = always}},
                  {.operands = prelu_gradient}),
    });

}  // namespace
}  // namespace crossref::inline opinfo::activation_backward_ops
