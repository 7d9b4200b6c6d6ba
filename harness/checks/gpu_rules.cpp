// This part of ValueJudge allows for a GPU's arithmetic: truncation to TF32, and approximate instructions.
#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/checks/sensitivity.h"
#include "harness/checks/verdict.h"
#include "opinfo/samples/pointwise_rules.h"

namespace crossref::harness {
namespace {

/// The outputs for arguments whose elements were changed. Empty if none changed, or the formula refuses them.
Outputs with_changed_inputs(const Formula& formula, Args args, double (*change)(double)) {
  bool has_changed = false;
  args.for_each_tensor([&](const std::string&, Array& input) {
    if (is_whole(input.dtype) || facts(input.dtype).min_exponent != -126) return;
    for (double& value : input.real) {
      if (!std::isfinite(value)) continue;
      has_changed = has_changed || change(value) != value;
      value = change(value);
    }
  });
  try {
    return has_changed ? formula(args) : Outputs();
  } catch (const std::runtime_error&) {
    return {};
  }
}

double truncated_to_tf32(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return std::ldexp(std::trunc(std::ldexp(fraction, 11)), exponent - 11);
}

double flushed_to_zero(double x) { return std::abs(x) < std::numeric_limits<float>::min() ? x * 0 : x; }

}  // namespace

bool may_approximate(const Trial& trial) {
  return trial.is_on_gpu() && !trial.subject.op->is_aten &&
         (!trial.dtype || accumulator_roundoff(*trial.dtype) == unit_roundoff(DType::float32));
}

void ValueJudge::widen_margins(std::size_t output, const std::function<double(std::size_t)>& by) {
  std::vector<double>& margins = margins_[output];
  margins.resize((*base_)[output].value.real.size());
  for (std::size_t k = 0; k < margins.size(); ++k) margins[k] += by(k);
}

bool ValueJudge::passes_with_half_accumulation() {
  const Intermediate intermediate = rounded_intermediate();
  if (!verdict_.beyond_noise || intermediate.allowance != Allowance::half_accumulation) return false;
  for (std::size_t i = 0; i < got_.size(); ++i)
    widen_margins(i,
                  [&](std::size_t k) { return intermediate.roundoff * std::abs((*base_)[i].value.real[k]); });
  applied_.push_back(Allowance::half_accumulation);
  return passes();
}

// A unit wide enough for the bias would pass a kernel that truncates to bfloat16. So the bias goes into the
// expected values, and what remains is the truncation of intermediates, such as attention's probabilities.
bool ValueJudge::passes_with_truncation() {
  const Intermediate intermediate = rounded_intermediate();
  if (!verdict_.beyond_noise || intermediate.allowance != Allowance::tf32) return false;
  Outputs truncated = with_changed_inputs(formula(), args_, truncated_to_tf32);
  if (!have_same_sizes(truncated, *base_)) truncated = *base_;
  ValueJudge other(trial_, got_);
  other.stepwise_ = stepwise_;
  other.base_ = &truncated;
  other.slopes_ = rough_slopes_.empty() ? slopes_ : rough_slopes_;
  other.tolerates_ = true;
  for (std::size_t i = 0; i < got_.size(); ++i) {
    for (double& slope : other.slopes_[i]) slope /= 2;
    other.widen_margins(
        i, [&](std::size_t k) { return intermediate.roundoff / 4 * std::abs(truncated[i].value.real[k]); });
  }
  other.settle();
  if (!other.passes() && !other.passes_nonfinite()) return false;
  verdict_ = other.verdict_;
  applied_ = std::move(other.applied_);
  applied_.push_back(Allowance::tf32);
  return true;
}

bool ValueJudge::passes_with_flushed_inputs() {
  if (!may_approximate(trial_)) return false;
  const Outputs other = with_changed_inputs(formula(), args_, flushed_to_zero);
  if (!have_same_sizes(other, *base_)) return false;
  apply(Allowance::flushed_input, own_want(), [&](Outputs& want) {
    for (std::size_t i = 0; i < want.size(); ++i) {
      if (got_[i] != nullptr) prefer_nearer(other[i].value, *got_[i], want[i].value);
    }
  });
  return passes();
}

bool ValueJudge::passes_with_approximate_sines() {
  if (!verdict_.beyond_noise || !may_approximate(trial_)) return false;
  const std::optional<Likeness>& likeness = trial_.subject.likeness;
  if (composition_.has_sine) {
    approximates_sines_ = true;
    applied_.push_back(Allowance::approximate_sine);
    return passes_with_sensitivity();
  }
  if (!likeness || !is_sine(likeness->model_schema().name)) return false;
  widen_margins(0, [](std::size_t) { return sine_error_size * noise_scale(DType::float32, 1).growth; });
  applied_.push_back(Allowance::approximate_sine);
  return passes();
}

}  // namespace crossref::harness
