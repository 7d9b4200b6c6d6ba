#include "harness/checks/gradient/obstacle.h"

#include <algorithm>
#include <cmath>

#include "harness/checks/gradient/gradients.h"
#include "harness/checks/stepwise.h"
#include "opinfo/case/tags.h"

namespace crossref::harness {
namespace {

SkippedCheck because(Skip kind, std::string why) { return {Check::gradient, std::move(why), kind}; }

/// Whether a fill's -inf values are a mask, which covers consecutive elements, and not isolated special
/// values.
bool is_mask(const Fill& fill) {
  return std::ranges::any_of(fill.patches,
                             [](const Patch& patch) { return patch.count > 1 && patch.step == 1; });
}

/// On extreme values, correct derivative formulas overflow in ways that cannot be told from bugs.
bool has_extreme_values(const Case& call, bool is_aten) {
  bool found = false;
  call.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    if (!takes_gradient(tensor.dtype)) return;
    const TensorTags tags = tags_of(name, tensor);
    const bool is_near_zero =
        is_aten && tensor.fill.kind == Fill::Kind::exponents && as_double(tensor.fill.numbers[1]) < 0;
    found = found || tags.nan || tags.inf || tags.values == ValuesTag::huge ||
            tags.values == ValuesTag::tiny || (tags.values == ValuesTag::wide && !is_near_zero) ||
            (is_aten && tags.minus_inf && call.axis == Axis::values && !is_mask(tensor.fill));
  });
  return found;
}

/// Whether no input is huge or tiny. Masks do not count: -inf, and for a user's op the dtype's lowest number.
bool is_moderate(const Inputs& inputs, bool is_aten) {
  bool moderate = true;
  inputs.specs.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    if (tensor.fill.kind == Fill::Kind::unset) return;
    const Array& input = tensor_named(inputs.values, name);
    const double mask = is_aten ? -HUGE_VAL : -facts(input.dtype).max;
    moderate = moderate && std::ranges::all_of(input.real, [&](double x) {
                 return (std::abs(x) <= 0x1p20 && std::abs(x) >= 0x1p-200) || x == 0 || x <= mask;
               });
  });
  return moderate;
}

/// Whether the forward pass is good enough to check the backward pass. Wrong strides do not matter for that.
bool forward_is_usable(const Result& result) {
  return result.unchecked.empty() &&
         std::ranges::all_of(result.findings.failures, [](const Failure& failure) {
           return failure.check == Check::stride || failure.check == Check::memory_format ||
                  failure.check == Check::meta;
         });
}

/// Whether the kernel made another valid choice than the formula, as when rounding decides which pixel is
/// read. It then computes another function, with another derivative.
bool has_chosen_otherwise(const Trial& trial) {
  const Accuracy& accuracy = trial.subject.info.accuracy;
  if (!accuracy.accepts_alternatives() || trial.want == nullptr) return false;
  Outputs settled = *trial.want;
  const std::vector<const ObservedTensor*> seen = pair_outputs(trial.first, settled);
  std::vector<Array> got;
  for (std::size_t i = 0; i < settled.size(); ++i) {
    const Array& own = settled[i].value;
    const bool fits =
        seen[i] != nullptr && seen[i]->value.dtype == own.dtype && seen[i]->value.sizes == own.sizes;
    got.push_back(fits ? seen[i]->value : own);
  }
  for (const Tolerance& tolerance : accuracy.tolerances) tolerance.accept(trial.inputs.values, got, settled);
  if (accuracy.choice.settle) accuracy.choice.settle(trial.inputs.values, got, settled);
  const auto is_near = [](double one, double other) {
    return !(std::abs(one - other) > 0x1p-20 * std::abs(other));
  };
  return !std::ranges::equal(settled, *trial.want, [&](const Output& one, const Output& other) {
    return std::ranges::equal(one.value.real, other.value.real, is_near);
  });
}

/// Whether the kernel's indices show that it has broken a tie in another way than the reference.
bool has_ranked_otherwise(const Trial& trial) {
  const auto* stepwise = trial.subject.info.reference.target<Stepwise>();
  if (stepwise == nullptr || trial.want == nullptr || stepwise->composition().choices == 0) return false;
  return !std::ranges::equal(pair_outputs(trial.first, *trial.want), *trial.want,
                             [](const ObservedTensor* seen, const Output& want) {
                               return seen == nullptr || want.absent || seen->value.whole == want.value.whole;
                             });
}

/// With a large mean, a half type rounds attention scores by more than 1. That changes the weights
/// severalfold, which a few noise draws cannot bound.
bool has_coarse_scores(const Trial& trial) {
  const auto* stepwise = trial.subject.info.reference.target<Stepwise>();
  if (stepwise == nullptr || !stepwise->composition().attends || !trial.dtype || !is_half(*trial.dtype))
    return false;
  return tags_of(trial.call).has_values(ValuesTag::large_mean);
}

}  // namespace

std::optional<SkippedCheck> gradient_obstacle(const Subject& subject, const Case& call, bool differentiates) {
  if (subject.op->autograd == Autograd::none)
    return because(Skip::no_backward_pass, "it has no backward pass");
  if (!differentiates) return because(Skip::declined, "autograd does not run on this backend");
  if (subject.info.random.misfit || subject.info.leaves_unset)
    return because(Skip::undefined, "its result is no function of its arguments");
  if (call.repeat)
    return because(Skip::too_large, "a repeated case is too large for the reference's gradients");
  // Autograd needs a copy of what the op writes, which cannot share its elements.
  for (const Parameter& parameter : subject.op->schema.parameters) {
    const auto* target = parameter.written ? call.args.get_if<TensorSpec>(parameter.name) : nullptr;
    if (target != nullptr && !subject.info.is_view && call.grads.empty() &&
        layout_tag(*target) == LayoutTag::expanded)
      return because(Skip::undefined, "it writes a tensor whose elements share memory");
  }
  if (call.grads.empty() && call.required.empty() && has_extreme_values(call, subject.op->is_aten))
    return because(Skip::uninformative, "the inputs are extreme");
  return std::nullopt;
}

std::optional<SkippedCheck> gradient_obstacle(const Trial& trial, const Result& result) {
  const Subject& subject = trial.subject;
  if (!subject.info.derivative.unchecked.empty())
    return because(Skip::undefined, subject.info.derivative.unchecked);
  if (!forward_is_usable(result)) return because(Skip::not_run, "the forward pass is wrong or unchecked");
  if (trial.call.required.empty() &&
      (!is_moderate(trial.inputs, subject.op->is_aten) || has_coarse_scores(trial)))
    return because(Skip::uninformative, "the inputs are extreme");
  if (has_chosen_otherwise(trial) || has_ranked_otherwise(trial))
    return because(Skip::uninformative, "rounding decides what the op selects");
  return std::nullopt;
}

}  // namespace crossref::harness
