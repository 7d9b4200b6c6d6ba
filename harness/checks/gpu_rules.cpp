// This part of ValueJudge allows for a GPU's arithmetic: tensor cores, TF32 and approximate instructions.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "harness/checks/sensitivity.h"
#include "harness/checks/tensor_cores.h"
#include "harness/checks/verdict.h"
#include "opinfo/samples/pointwise_rules.h"
#include "sim/device/control.h"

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

int float8_inputs(const Args& args) {
  int count = 0;
  args.for_each_tensor(
      [&](const std::string&, const Array& input) { count += is_float8(input.dtype) ? 1 : 0; });
  return count;
}

/// It is 1 if all values have one sign, and near 0 if they cancel.
double share_of_one_sign(const std::vector<double>& values) {
  double sum = 0;
  double magnitudes = 0;
  for (const double value : values) {
    sum += std::isfinite(value) ? value : 0;
    magnitudes += std::isfinite(value) ? std::abs(value) : 0;
  }
  return sum != 0 ? std::abs(sum) / magnitudes : 1;
}

bool computes_in_float32(const Trial& trial) {
  return !trial.dtype || accumulator_roundoff(*trial.dtype) == unit_roundoff(DType::float32);
}

}  // namespace

bool may_approximate(const Trial& trial) {
  const Operator* op = trial.subject.op;
  return trial.is_on_gpu() && op != nullptr && !op->is_aten && computes_in_float32(trial);
}

bool may_use_fast_math(const Trial& trial) {
  const bool is_tensor = trial.subject.op == nullptr && trial.is_on_gpu() && computes_in_float32(trial);
  return (is_tensor || may_approximate(trial)) && trial.allows(Allowance::fast_math);
}

std::optional<Allowance> missing_setting(const Trial& trial, const Findings& seen,
                                         const std::function<bool(const Trial&)>& passes) {
  if (!trial.is_on_gpu() || (trial.subject.op != nullptr && trial.subject.op->is_aten)) return std::nullopt;
  std::vector<Allowance> suspects;
  suspects.reserve(seen.imprecise.size());
  for (const ImpreciseInstruction& instruction : seen.imprecise) suspects.push_back(instruction.allowance);
  // Without PTX, only the defaults of Triton's products are suspected. The other settings would explain any
  // small error.
  if (trial.subject.op == nullptr || sim::virtual_gpu() == nullptr) {
    const auto* stepwise = trial.subject.info.reference.target<Stepwise>();
    const Composition composition = stepwise != nullptr ? stepwise->composition() : Composition();
    if (stepwise != nullptr ? composition.products == 0 : !trial.subject.info.accuracy.matrix_product)
      return std::nullopt;
    if (trial.inputs.values.items.empty()) return std::nullopt;
    if (float8_inputs(trial.inputs.values) > 0 || composition.quantises) {
      suspects.push_back(Allowance::float8_fast_accum);
    } else if (trial.dtype == DType::float32) {
      suspects.push_back(Allowance::tf32);
    }
  }
  for (const Allowance suspect : suspects) {
    if (trial.allows(suspect)) continue;
    Case call = trial.call;
    call.settings[std::string(name(suspect))] = "true";
    if (passes(trial.as(call))) return suspect;
  }
  return std::nullopt;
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

bool ValueJudge::may_multiply() const {
  if (stepwise_ && !composition_.is_opaque) return composition_.products > 0 || composition_.fuses;
  return info_.accuracy.reduces &&
         (info_.accuracy.matrix_product || trial_.subject.reference == ReferenceKind::aten_float64);
}

bool ValueJudge::measure_truncation_in_steps(bool accumulates_fast) {
  const RoundedReference moved = [&](const Rounding& rounding) {
    return stepwise_->evaluate(args_, {.product_errors = ProductErrors{rounding.draw, accumulates_fast}});
  };
  // Errors in one direction add up in a later sum, and those in random directions survive a difference.
  EagerNoise noise(moved, {}, *base_);
  noise.draw_until(1);
  const bool is_in_float8 = stepwise_->composition().multiplies_float8;
  bool has_moved = false;
  for (std::size_t i = 0; i < got_.size(); ++i) {
    truncation_[i] = noise.of(i).peak;
    has_moved = has_moved || std::ranges::any_of(truncation_[i], [](double x) { return x > 0; });
  }
  if (!has_moved || (composition_.steps == 1 && !composition_.attends && !composition_.fuses))
    return is_in_float8;
  noise.draw_until(5);
  for (std::size_t i = 0; i < got_.size(); ++i)
    std::ranges::transform(truncation_[i], noise.of(i).rms, truncation_[i].begin(), std::ranges::max);
  return is_in_float8;
}

bool ValueJudge::measure_truncation(bool accumulates_fast) {
  const bool is_in_float8 = float8_inputs(args_) > 1;
  const Summing summing = !is_in_float8      ? Summing::wide
                          : accumulates_fast ? Summing::float8_fast
                                             : Summing::float8_promoted;
  const Formula reference = formula();
  Args positive = args_;
  positive.for_each_tensor([](const std::string&, Array& input) {
    for (double& value : input.real) value = std::isfinite(value) ? std::abs(value) : value;
  });
  const Outputs magnitudes = evaluate_draw(reference, positive, {});
  const bool has_magnitudes = have_same_sizes(magnitudes, *base_);
  Sensitivity sensitivity(reference, args_, *base_);
  sensitivity.draw_until(Sensitivity::draws);
  for (std::size_t i = 0; i < got_.size(); ++i) {
    const std::vector<double>& sums = (*base_)[i].value.real;
    // Without inputs, only the signs of the results tell of those of the terms.
    const double one_sign = args_.items.empty() ? share_of_one_sign(sums) : 1;
    truncation_[i] = sensitivity.of(i);
    for (std::size_t k = 0; k < sums.size(); ++k) {
      // Each term has two factors, which both move in a draw.
      truncation_[i][k] = truncation_unit(
          summing, {.count = static_cast<double>(terms_[i]),
                    .sum = sums[k],
                    .magnitudes = has_magnitudes ? std::abs(magnitudes[i].value.real[k]) / one_sign : 0,
                    .norm = truncation_[i][k] / std::numbers::sqrt2});
    }
  }
  return is_in_float8;
}

bool ValueJudge::passes_on_tensor_cores() {
  if (!verdict_.beyond_noise || !trial_.is_on_gpu() || !may_multiply()) return false;
  // Tensor cores take no float32. Kernels that split it into three TF32 products sum those in float32.
  bool is_narrow = args_.items.empty() || composition_.narrows || composition_.quantises ||
                   rounded_intermediate().allowance == Allowance::tf32;
  const auto note = [&](DType dtype) { is_narrow = is_narrow || is_half(dtype) || is_float8(dtype); };
  args_.for_each_tensor([&](const std::string&, const Array& input) { note(input.dtype); });
  for (const Output& output : *base_) note(output.value.dtype);
  if (!is_narrow) return false;

  const bool may_be_fast = trial_.allows(Allowance::float8_fast_accum) ||
                           (info_.accuracy.accumulates_fast && info_.accuracy.accumulates_fast(args_));
  for (const bool is_fast : {false, true}) {
    const bool is_in_float8 = stepwise_ && !composition_.is_opaque ? measure_truncation_in_steps(is_fast)
                                                                   : measure_truncation(is_fast);
    truncates_ = !is_in_float8 ? Allowance::tensor_cores
                 : is_fast     ? Allowance::float8_fast_accum
                               : Allowance::float8_tensor_cores;
    if (passes()) return true;
    if (!is_in_float8 || !may_be_fast) break;
  }
  // The draws may have stopped early, at an error that is now within their reach.
  return compare_all(want(), {.without_truncation = true}).worst > 1.1 * verdict_.worst.value_or(0) &&
         passes_with_sensitivity();
}

void ValueJudge::note_truncation() {
  if (truncates_ && !compare_all(want(), {.without_truncation = true}).passed())
    applied_.push_back(*truncates_);
}

bool ValueJudge::ends_in_one_product() const {
  return composition_.products == 1 && !composition_.sums_after_product;
}

// A unit wide enough for the bias of truncation would pass a kernel that truncates to bfloat16. So the bias
// goes into the expected values, and what remains is the truncation of intermediates, such as attention's
// probabilities.
bool ValueJudge::passes_with_tf32() {
  const Intermediate intermediate = rounded_intermediate();
  if (!verdict_.beyond_noise || intermediate.allowance != Allowance::tf32) return false;
  const Formula reference = formula();
  Outputs truncated = with_changed_inputs(reference, args_, truncated_to_tf32);
  if (!have_same_sizes(truncated, *base_)) truncated = *base_;
  Sensitivity of_operands(reference, args_, *base_, {.ends_at_product = true});

  const auto passes_with = [&](bool truncates) {
    ValueJudge other(trial_, got_);
    other.stepwise_ = stepwise_;
    other.composition_ = composition_;
    other.base_ = truncates ? &truncated : base_;
    other.slopes_ = rough_slopes_.empty() ? slopes_ : rough_slopes_;
    other.margins_ = margins_;
    other.truncation_ = truncation_;
    other.truncates_ = truncates_;
    other.uses_fast_math_ = uses_fast_math_;
    other.tolerates_ = true;
    for (std::size_t i = 0; i < got_.size(); ++i) {
      const std::vector<double>& values = truncated[i].value.real;
      if (ends_in_one_product()) {
        // Rounding a factor to TF32 moves it by a fifth of that roundoff, in the root mean square.
        const std::vector<double> slopes = of_operands.of(i);
        other.widen_margins(i, [&](std::size_t k) { return intermediate.roundoff / 4 * slopes[k]; });
      } else {
        for (double& slope : other.slopes_[i]) slope /= 2;
      }
      if (truncates)
        other.widen_margins(i,
                            [&](std::size_t k) { return intermediate.roundoff / 4 * std::abs(values[k]); });
    }
    other.settle();
    if (!other.passes() && !other.passes_nonfinite()) return false;
    other.note_truncation();
    verdict_ = other.verdict_;
    applied_ = std::move(other.applied_);
    applied_.push_back(Allowance::tf32);
    return true;
  };
  if (!ends_in_one_product()) return passes_with(/*truncates=*/true);
  return std::ranges::any_of(std::array{1, Sensitivity::draws}, [&](int draws) {
    of_operands.draw_until(draws);
    return passes_with(/*truncates=*/true) || passes_with(/*truncates=*/false);
  });
}

bool ValueJudge::passes_with_fast_math() {
  if (!verdict_.beyond_noise || !may_use_fast_math(trial_)) return false;
  for (std::size_t i = 0; i < got_.size(); ++i)
    widen_margins(i, [&](std::size_t k) { return fast_math_roundoff * std::abs((*base_)[i].value.real[k]); });
  uses_fast_math_ = true;
  applied_.push_back(Allowance::fast_math);
  return passes() || passes_with_sensitivity();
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
