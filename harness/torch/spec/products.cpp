#include "harness/torch/spec/products.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/random.h"
#include "harness/checks/tensor_cores.h"
#include "harness/torch/convert.h"
#include "harness/torch/spec/portable_products.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

/// Replaces the value, if it is a floating tensor, or else each such item of a list.
void replace_tensors(c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& by) {
  if (value.isTensor() && value.toTensor().defined() && is_floating(plain_dtype(value.toTensor()))) {
    value = by(value.toTensor());
  } else if (value.isTensorList()) {
    const c10::impl::GenericList list = value.toList().copy();
    for (std::size_t i = 0; i < list.size(); ++i) {
      c10::IValue item = list.get(i);
      replace_tensors(item, by);
      list.set(i, item);
    }
    value = list;
  }
}

/// The elements of the op's result when `change` is applied to each factor of each term. The factors of an
/// attention are its values, since its weights are positive anyway.
std::vector<double> sums_of(const c10::OperatorHandle& handle, const Step& step, double (*change)(double)) {
  torch::jit::Stack stack(step.args.begin(), step.args.end());
  for (std::size_t i = 0; i < stack.size(); ++i) {
    const std::string& name = step.schema.parameters[i].name;
    if (step.kind == StepKind::attention && name != "value") continue;
    if ((name == "alpha" || name == "beta") && (stack[i].isDouble() || stack[i].isInt()))
      stack[i] = change(stack[i].toScalar().toDouble());
    replace_tensors(stack[i], [&](const at::Tensor& factor) {
      at::Tensor changed = factor.to(c10::kDouble).clone();
      for_each_element(changed, [&](double& element) { element = change(element); });
      return changed;
    });
  }
  if (!call_portable_product(step.schema.name, stack)) handle.callBoxed(stack);
  return as_array(stack[0].toTensor()).real;
}

/// Fused attention rounds its weights before it normalizes them, when the largest of a row is 1.
at::Tensor with_rounded_rows(const at::Tensor& weights, DType dtype, int draw) {
  // The limit is then a little over twice the error of that rounding, as under the eager rule.
  constexpr double share = 0.5;
  Array values = as_array(weights);
  const StepRounding round({.draw = draw, .gain = draw == 0 ? 0.0 : 1.0}, dtype);
  const int64_t width = values.rank() == 0 ? 1 : values.sizes.back();
  for (auto row = values.real.begin(); row != values.real.end(); row += width) {
    const double largest = *std::max_element(row, row + width);
    for (double& weight : std::span(row, largest > 0 ? width : 0))
      weight += share * (largest * round(weight / largest) - weight);
  }
  return from_array(values);
}

}  // namespace

bool is_product(const Step& step) {
  static const std::set<std::string_view> others = {"aten::addbmm",
                                                    "aten::addmv",
                                                    "aten::conv_transpose1d",
                                                    "aten::conv_transpose2d.input",
                                                    "aten::conv_transpose3d.input",
                                                    "aten::convolution",
                                                    "aten::dot",
                                                    "aten::mv"};
  return step.kind == StepKind::product || step.kind == StepKind::attention ||
         others.contains(step.schema.name);
}

ProductSteps::ProductSteps(const ProductErrors& errors, const Args& args, const torch::jit::Stack& values)
    : errors_(errors) {
  for (std::size_t i = 0; i < std::min(args.items.size(), values.size()); ++i) {
    const Array* input = args.items[i].value.as<Array>();
    if (input != nullptr && is_float8(input->dtype))
      remember(values[i].toTensor(), {Origin::Kind::float8, input->dtype});
  }
}

void ProductSteps::remember(const at::Tensor& tensor, Origin origin) {
  origins_.insert_or_assign(tensor.storage().unsafeGetStorageImpl(),
                            std::pair(tensor.storage().getWeakStorageImpl(), origin));
}

std::optional<ProductSteps::Origin> ProductSteps::origin_of(const at::Tensor& tensor) const {
  const auto found = origins_.find(tensor.storage().unsafeGetStorageImpl());
  if (found != origins_.end()) return found->second.second;
  const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
  return dtype && is_float8(*dtype) ? std::optional(Origin{Origin::Kind::float8, *dtype}) : std::nullopt;
}

std::optional<ProductSteps::Origin> ProductSteps::inherited(const Step& step) const {
  if (step.kind == StepKind::unpacks) return std::nullopt;
  std::optional<Origin> origin;
  int64_t largest = 0;
  for (const c10::IValue& arg : step.args) {
    for_each_tensor(arg, [&](const at::Tensor& operand) {
      if (!operand.is_floating_point()) return;
      if (operand.numel() > largest || (operand.numel() == largest && !origin)) origin = origin_of(operand);
      largest = std::max(largest, operand.numel());
    });
  }
  if (origin && origin->kind == Origin::Kind::scores && step.kind == StepKind::weighs)
    origin->kind = Origin::Kind::weights;
  return origin;
}

std::optional<DType> ProductSteps::float8_factors(const Step& step) const {
  std::vector<DType> dtypes;
  for (const c10::IValue& arg : step.args) {
    for_each_tensor(arg, [&](const at::Tensor& factor) {
      const std::optional<Origin> origin = origin_of(factor);
      if (origin && origin->kind != Origin::Kind::scores) dtypes.push_back(origin->dtype);
    });
  }
  return dtypes.size() > 1 ? std::optional(dtypes.back()) : std::nullopt;
}

bool ProductSteps::needs_parts(const Step& step) const {
  return step.kind == StepKind::attention && origin_of(step.args[0].toTensor()) && float8_factors(step);
}

void ProductSteps::call(const c10::OperatorHandle& handle, const Step& step, torch::jit::Stack& stack) {
  if (is_product(step)) return multiply(handle, step, stack);
  const std::optional<Origin> origin = inherited(step);
  const std::size_t first = stack.size() - step.args.size();
  handle.callBoxed(stack);
  if (!origin || stack.size() == first) return;
  for_each_tensor(stack[first], [&](const at::Tensor& result) {
    // Scores that the reference itself casts to float8 are float8 values again.
    if (origin->kind != Origin::Kind::scores || result.element_size() > 1) remember(result, *origin);
  });
}

void ProductSteps::multiply(const c10::OperatorHandle& handle, const Step& step, torch::jit::Stack& stack) {
  const bool attends = step.kind == StepKind::attention;
  const std::optional<DType> float8 = attends ? std::nullopt : float8_factors(step);
  has_multiplied_float8_ = has_multiplied_float8_ || float8;
  for (c10::IValue& arg : step.args) {
    replace_tensors(arg, [&](const at::Tensor& factor) {
      const std::optional<Origin> origin = float8 ? origin_of(factor) : std::nullopt;
      const bool is_weights = origin && origin->kind == Origin::Kind::weights;
      return is_weights ? with_rounded_rows(factor, *float8, errors_.draw) : factor;
    });
  }
  const auto keys = static_cast<double>(attends ? step.argument("value").toTensor().size(-2) : 0);
  const std::vector<double> magnitudes = sums_of(handle, step, [](double x) { return std::abs(x); });
  const std::vector<double> counts = attends
                                         ? std::vector(magnitudes.size(), keys)
                                         : sums_of(handle, step, [](double x) { return x != 0 ? 1.0 : 0.0; });
  const std::vector<double> squares = attends ? std::vector<double>(magnitudes.size())
                                              : sums_of(handle, step, [](double x) { return x * x; });
  const bool is_fast = errors_.accumulates_fast || step.argument("use_fast_accum") == c10::IValue(true);
  if (!call_portable_product(step.schema.name, stack)) handle.callBoxed(stack);
  const at::Tensor& result = stack.back().toTensor();
  const Summing summing = !float8 ? Summing::wide : is_fast ? Summing::float8_fast : Summing::float8_promoted;
  const Random random(errors_.draw, std::to_string(products_++));
  // A result that is complex, an integer or already quantized has no elements to visit.
  std::size_t i = 0;
  for_each_element(result, [&](double& element) {
    const double unit = truncation_unit(
        summing,
        {.count = counts[i], .sum = element, .magnitudes = magnitudes[i], .norm = std::sqrt(squares[i])});
    element -= std::copysign(unit, errors_.draw == 0 ? element : random.uniform(i) - 0.5);
    ++i;
  });
  if (float8) remember(result, {Origin::Kind::scores, *float8});
}

}  // namespace crossref::harness
