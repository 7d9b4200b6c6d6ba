#include "harness/checks/verdict.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/random.h"
#include "harness/checks/nonfinite.h"
#include "harness/checks/sensitivity.h"

namespace crossref::harness {
namespace {

/// The arguments with each floating scalar and 0-dim tensor rounded to `dtype`, or nullopt if none changes.
std::optional<Args> with_rounded_scalars(const Args& args, DType dtype) {
  std::optional<Args> rounded;
  for (const auto& [name, value] : args.items) {
    const auto* tensor = value.as<Array>();
    const bool is_scalar_tensor = tensor != nullptr && tensor->rank() == 0 && is_floating(tensor->dtype);
    const double* number = is_scalar_tensor ? tensor->real.data() : value.as<double>();
    if (number == nullptr || std::isnan(*number) || round_to(dtype, *number) == *number) continue;
    if (!rounded) rounded = args;
    if (is_scalar_tensor) {
      rounded->tensor(name).real[0] = round_to(dtype, *number);
    } else {
      rounded->set(name, round_to(dtype, *number));
    }
  }
  return rounded;
}

/// A pointwise op converts integer operands to the type of its floating result, so they have a sensitivity
/// too.
Args with_floating_integers(Args args, const Array* result) {
  if (result == nullptr || !is_floating(result->dtype)) return args;
  args.for_each_tensor([&](const std::string&, Array& input) {
    if (facts(input.dtype).category != Category::integer) return;
    input = cast(input, DType::float64);
    input.dtype = result->dtype;
  });
  return args;
}

bool is_unchanged(const Output& before, const Output& after) {
  return before.leeway == after.leeway && have_same_values(before.value, after.value);
}

}  // namespace

bool may_be_float32(const Trial& trial, const Output& want) {
  if (!is_half(want.value.dtype) || !want.writes.empty() || trial.subject.op == nullptr) return false;
  // An op that is like one with a `reduction` argument is a loss.
  const auto& likeness = trial.subject.likeness;
  if (likeness && likeness->model_schema().find("reduction") != nullptr) return true;
  // If a spec states the dtype, no other is accepted.
  if (likeness ? !trial.subject.op->is_plain
               : trial.subject.reference != ReferenceKind::spec || !want.other_dtype)
    return false;
  // If nothing is reduced, a float32 result means a forgotten cast, which would spread through a model.
  const auto& sizes = want.value.sizes;
  bool is_reduced = false;
  trial.inputs.values.for_each_tensor([&](const std::string&, const Array& input) {
    is_reduced = is_reduced || input.rank() > want.value.rank();
  });
  return is_reduced || sizes.empty() || std::ranges::count(sizes, 1) > 0;
}

bool ValueJudge::have_same_sizes(const Outputs& some, const Outputs& others) {
  const auto sizes = [](const Output& output) { return output.value.sizes; };
  return std::ranges::equal(some, others, {}, sizes, sizes);
}

ValueJudge::ValueJudge(const Trial& trial, const std::vector<const Array*>& got)
    : trial_(trial),
      info_(trial.subject.info),
      args_(trial.inputs.values),
      got_(got),
      has_user_reference_(trial.subject.reference == ReferenceKind::spec || trial.subject.likeness),
      is_function_with_like_(trial.subject.likeness && trial.subject.op->is_plain),
      base_(trial.want),
      slopes_(got.size()),
      margins_(got.size()),
      truncation_(got.size()),
      steps_(got.size()) {
  if (const auto* stepwise = info_.reference.target<Stepwise>()) {
    stepwise_ = *stepwise;
    composition_ = stepwise->composition();
  }
  for (std::size_t i = 0; i < got.size(); ++i) terms_.push_back(terms_of(i));
}

Verdict ValueJudge::judge() {
  if (passes_with_any_allowance()) {
    for (const Allowance allowance : applied_) verdict_.findings.use(allowance);
  } else {
    verdict_ = explained();
    if (verdict_.findings.failed(Check::nonfinite) && is_out_of_range()) verdict_ = {.out_of_range = true};
  }
  verdict_.undecided = undecided();
  return std::move(verdict_);
}

Undecided ValueJudge::undecided() const {
  Undecided all;
  if (!ordered_) return all;
  for (const Output& output : ordered_->want) {
    std::vector<int64_t>& places = all.emplace_back();
    for (int64_t i = 0; i < std::ssize(output.leeway); ++i) {
      if (output.leeway[i] == Leeway::any) places.push_back(i);
    }
  }
  return all;
}

bool ValueJudge::passes_with_any_allowance() {
  // The indices decide which elements are compared with each other, so ties are resolved first.
  if (composition_.choices > 0 || composition_.listings > 1) {
    verdict_ = compare_all(*base_);
    if (verdict_.passed()) return true;
    follow_choices(std::nullopt);
  }
  settle();
  if (passes() || passes_with_tolerances() || passes_nonfinite() || passes_with_flushed_inputs() ||
      passes_with_half_accumulation() || passes_with_sensitivity() || passes_with_approximate_sines() ||
      passes_on_tensor_cores() || passes_with_fast_math() || passes_at_boundaries()) {
    note_wider_units();
    note_truncation();
    return true;
  }
  if (passes_with_tf32() || passes_with_rounded_scalars()) return true;
  const std::optional<Rounding> rounding = eager_rounding();
  if (!rounding || !passes_as_eager(*rounding)) return false;
  verdict_.eager_only = true;
  applied_.push_back(Allowance::eager_rounding);
  note_truncation();
  return true;
}

void ValueJudge::note_wider_units() {
  if (verdict_.worst.value_or(0) == 0) return;
  const auto cancels = [](const Output& output) { return !output.cancels.empty(); };
  const bool has_cancellation = std::ranges::any_of(want(), cancels);
  if (has_cancellation && !compare_all(want(), {.without_cancellation = true}).passed())
    applied_.push_back(Allowance::cancellation);
  const Intermediate intermediate = rounded_intermediate();
  const bool has_spread = has_cancellation || !std::ranges::all_of(slopes_, &std::vector<double>::empty);
  if (intermediate.roundoff > 0 && has_spread &&
      !compare_all(want(), {.without_intermediate = true}).passed())
    applied_.push_back(intermediate.allowance);
}

void ValueJudge::apply(Allowance allowance, Outputs& want, const std::function<void(Outputs&)>& rule) {
  const Outputs before = want;
  rule(want);
  if (!std::ranges::equal(before, want, is_unchanged)) applied_.push_back(allowance);
}

const Outputs& ValueJudge::want() const { return settled_ ? *settled_ : ordered_ ? ordered_->want : *base_; }

Outputs& ValueJudge::own_want() { return settled_ ? *settled_ : settled_.emplace(want()); }

Formula ValueJudge::formula() const { return stepwise_ ? Formula(*stepwise_) : info_.reference; }

bool ValueJudge::passes(double doubt) {
  verdict_ = compare_all(want(), {.doubt = doubt});
  return verdict_.passed();
}

Verdict ValueJudge::explained() {
  if (!rough_slopes_.empty()) {
    slopes_.swap(rough_slopes_);
    Verdict verdict = compare_all(want(), {.explains = true});
    if (!verdict.passed()) return verdict;
    slopes_.swap(rough_slopes_);
  }
  return compare_all(want(), {.explains = true});
}

bool ValueJudge::has_rules() const {
  return info_.accuracy.choice.settle || (tolerates_ && !info_.accuracy.tolerances.empty());
}

Outputs ValueJudge::settled(Outputs want) {
  if (!has_rules()) return want;
  std::vector<Array> got;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const bool fits = got_[i] != nullptr && (got_[i]->dtype == want[i].value.dtype || is_widened(i));
    got.push_back(fits ? *got_[i] : want[i].value);
  }
  for (const Tolerance& tolerance : info_.accuracy.tolerances) {
    if (tolerates_ && (tolerance.allowance != Allowance::approximate_division || may_approximate(trial_)))
      apply(tolerance.allowance, want, [&](Outputs& all) { tolerance.accept(args_, got, all); });
  }
  if (const Accept& settle = info_.accuracy.choice.settle)
    apply(Allowance::tie, want, [&](Outputs& all) { settle(args_, got, all); });
  return want;
}

void ValueJudge::settle() {
  settled_.reset();
  if (has_rules()) settled_ = settled(want());
}

bool ValueJudge::passes_with_tolerances() {
  tolerates_ = true;
  if (info_.accuracy.tolerances.empty()) return false;
  const std::size_t earlier = applied_.size();
  settle();
  return applied_.size() > earlier && passes();
}

bool ValueJudge::follow_choices(const std::optional<Rounding>& rounding) {
  std::optional<Ordered> ordered = settle_order(*info_.reference.target<Stepwise>(), args_, rounding, got_);
  if (!ordered) return false;
  ordered_ = std::move(ordered);
  applied_.push_back(Allowance::tie);
  stepwise_ = ordered_->reference;
  base_ = &ordered_->base;
  return true;
}

bool ValueJudge::passes_nonfinite() {
  if (!has_user_reference_ || !has_nonfinite(args_)) return false;
  if (stepwise_) {
    for (std::size_t i = 0; i < got_.size() && composition_.attends; ++i) {
      if (got_[i] != nullptr)
        apply(Allowance::nan_attention_row, own_want(),
              [&](Outputs& want) { accept_empty_rows(*got_[i], want[i]); });
    }
    apply(Allowance::unused_nan, own_want(),
          [&](Outputs& want) { accept_unused_nan(formula(), args_, got_, want); });
    if (trial_.dtype == DType::bfloat16 && composition_.takes_infinity && composition_.spreads)
      apply(Allowance::infinite_product, own_want(),
            [&](Outputs& want) { accept_infinite_products(*stepwise_, args_, want); });
  } else if (is_function_with_like_ && !is_exact()) {
    for (Output& output : own_want()) allow_any_nonfinite(output);
  } else {
    return false;
  }
  return passes();
}

bool ValueJudge::passes_with_sensitivity() {
  if (!verdict_.beyond_noise) return false;
  const bool is_converted = !info_.accuracy.reduces && trial_.subject.reference != ReferenceKind::spec;
  const std::optional<Args> converted =
      is_converted ? std::optional(with_floating_integers(args_, got_[0])) : std::nullopt;
  const Formula reference = formula();
  Sensitivity sensitivity(reference, converted ? *converted : args_, *base_,
                          {.approximates_sines = approximates_sines_});
  rough_slopes_.clear();
  int64_t elements = 0;
  args_.for_each_tensor([&](const std::string&, const Array& input) { elements += input.numel(); });
  const bool stops_early = has_user_reference_ && (stepwise_ || elements > 256);
  if (stops_early) {
    for (std::size_t i = 0; i < got_.size(); ++i) slopes_[i] = sensitivity.estimate_slopes(i);
    const bool is_hopeless = compare_all(want(), {.doubt = doubt_after(1)}).hopeless;
    if (is_hopeless) rough_slopes_ = slopes_;
    for (std::vector<double>& slopes : slopes_) slopes.clear();
    if (is_hopeless) return false;
  }
  for (int draws = stops_early ? 1 : 2; draws <= Sensitivity::draws; draws *= stops_early ? 2 : 4) {
    sensitivity.draw_until(draws);
    for (std::size_t i = 0; i < got_.size(); ++i) slopes_[i] = sensitivity.of(i);
    // Draws not yet made count as zero change, which underestimates the noise further.
    if (passes(doubt_after(draws) * std::sqrt(Sensitivity::draws / static_cast<double>(draws)))) return true;
    if (!verdict_.beyond_noise || (stops_early && verdict_.hopeless)) break;
  }
  return false;
}

bool ValueJudge::passes_at_boundaries() {
  if (!composition_.quantises || !verdict_.beyond_noise || !trial_.dtype) return false;
  const DType dtype = is_floating(*trial_.dtype) ? *trial_.dtype : DType::float32;
  const double step = 2 * element_limit * accumulator_roundoff(dtype);
  // Nudge all values up, then all down, and then at random, since the effects of many may cancel in a sum.
  const RoundedReference nudged = [&](const Rounding& rounding) {
    const Random random(rounding.draw, "nudge");
    return stepwise_->evaluate(
        args_, {.nudge = [&](int64_t i) {
          return (rounding.draw < 2 ? rounding.draw == 0 : random.uniform(i) < 0.5) ? 1 + step : 1 - step;
        }});
  };
  EagerNoise jumps(nudged, {}, *base_);
  jumps.draw_until(2);
  const auto has_jumps = [&](std::size_t i) {
    return std::ranges::any_of(jumps.of(i).peak, [](double x) { return x > 0; });
  };
  if (std::ranges::none_of(std::views::iota(std::size_t{0}, got_.size()), has_jumps)) return false;
  if (composition_.sums) jumps.draw_until(4);
  for (std::size_t i = 0; i < got_.size(); ++i) {
    if (got_[i] == nullptr || is_whole(got_[i]->dtype)) continue;
    const std::vector<double>& peak = jumps.of(i).peak;
    const double growth = noise_scale(got_[i]->dtype, terms_[i]).growth;
    slopes_[i].resize(peak.size());
    for (std::size_t k = 0; k < peak.size(); ++k) slopes_[i][k] += peak[k] / (2 * growth);
  }
  applied_.push_back(Allowance::quantization_boundary);
  return passes();
}

bool ValueJudge::passes_with_rounded_scalars() {
  if (!trial_.dtype || facts(*trial_.dtype).precision == 53) return false;
  std::vector<DType> dtypes = {*trial_.dtype};
  // For a stepwise reference, the sensitivity already covers a float32 rounding of each step.
  if (*trial_.dtype != DType::float32 && !(stepwise_ && is_half(*trial_.dtype)))
    dtypes.push_back(DType::float32);
  for (const DType dtype : dtypes) {
    const std::optional<Args> rounded =
        is_floating(dtype) ? with_rounded_scalars(args_, dtype) : std::nullopt;
    if (!rounded) continue;
    try {
      Outputs want = formula()(*rounded);
      if (!have_same_sizes(want, *base_)) continue;
      if (Verdict other = compare_all(settled(std::move(want))); other.passed()) {
        verdict_ = std::move(other);
        applied_.push_back(Allowance::rounded_scalar);
        return true;
      }
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  return false;
}

bool ValueJudge::is_exact() const { return info_.accuracy.exact && info_.accuracy.exact(args_); }

bool ValueJudge::is_widened(std::size_t i) const {
  const Output& want = (*trial_.want)[i];
  return got_[i] != nullptr && got_[i]->dtype == DType::float32 && want.other_dtype != DType::float32 &&
         may_be_float32(trial_, want);
}

int64_t ValueJudge::terms_of(std::size_t i) const {
  if (!info_.accuracy.reduces || got_[i] == nullptr) return 1;
  int64_t terms = info_.accuracy.reduces(args_);
  const int64_t results = std::max<int64_t>(got_[i]->numel(), 1);
  args_.for_each_tensor([&](const std::string&, const Array& input) {
    if (trial_.subject.guesses_terms) terms = std::max(terms, input.numel() / results);
  });
  return terms;
}

ValueJudge::Intermediate ValueJudge::rounded_intermediate() const {
  double input = 0;
  args_.for_each_tensor([&](const std::string&, const Array& array) {
    if (!is_whole(array.dtype)) input = std::max(input, unit_roundoff(array.dtype));
  });
  if (info_.on_gpu.accumulates_in_half && trial_.is_on_gpu() && is_half(base_->front().value.dtype)) {
    const double terms = static_cast<double>(std::max<int64_t>(terms_[0], 1));
    return {unit_roundoff(base_->front().value.dtype) * std::sqrt(terms), Allowance::half_accumulation};
  }
  if (info_.accuracy.matrix_product ||
      (trial_.subject.reference == ReferenceKind::aten_float64 && info_.accuracy.reduces)) {
    // TF32 has the precision of float16, and may truncate instead of rounding.
    if (trial_.dtype == DType::float32 && trial_.allows(Allowance::tf32))
      return {2 * unit_roundoff(DType::float16), Allowance::tf32};
    if (trial_.allows(Allowance::reduced_precision_reductions))
      return {4 * input, Allowance::reduced_precision_reductions};
  }
  // The eager rule handles a spec's `rounds_intermediate`, because it does not excuse accumulating in a half
  // type.
  return {info_.accuracy.rounds_intermediate.empty() || stepwise_ ? 0 : input};
}

double ValueJudge::median_share(DType dtype) const {
  if (!stepwise_ || composition_.sums || !is_half(dtype) || !trial_.subject.guesses_terms) return 1;
  const NoiseScale scale = noise_scale(dtype, 1);
  return scale.growth / scale.element;
}

Comparison ValueJudge::compare_one(const Outputs& outputs, std::size_t i, const Effort& effort) const {
  const Array& got = *got_[i];
  const Output& want = outputs[i];
  const Intermediate rounded = rounded_intermediate();
  // passes_with_tf32() measures what TF32 does to a lone product.
  const bool is_left_out =
      effort.without_intermediate || (rounded.allowance == Allowance::tf32 && ends_in_one_product());
  Noise noise{
      .exact = is_exact(),
      .pointwise = !info_.accuracy.reduces,
      .terms = terms_[i],
      .intermediate = std::max(is_left_out ? 0 : rounded.roundoff, uses_fast_math_ ? fast_math_roundoff : 0),
      .sensitivity = slopes_[i],
      .margins = margins_[i],
      .truncation = effort.without_truncation ? std::span<const double>() : truncation_[i],
      .steps = steps_[i],
      .median_share = median_share(got.dtype),
      .doubt = effort.doubt,
      .counts_cancellation = !effort.without_cancellation,
      .explains = effort.explains};
  // An output of the wrong dtype is judged in the coarser of the two dtypes, so that one bug gives one
  // failure.
  bool takes_own_dtype = facts(got.dtype).precision < facts(want.value.dtype).precision ||
                         (got.dtype == want.other_dtype && got.dtype != want.value.dtype);
  if (is_widened(i)) {
    takes_own_dtype = !allows_half_precision_ || !(noise.exact || want.exact);
    if (allows_half_precision_) noise.precision = want.value.dtype;
  }
  if (!takes_own_dtype) return compare(got, want, noise, output_label(outputs, i));
  Output retyped = want;
  retyped.value.dtype = got.dtype;
  return compare(got, retyped, noise, output_label(outputs, i));
}

Verdict ValueJudge::compare_all(const Outputs& want) const { return compare_all(want, {}); }

Verdict ValueJudge::compare_all(const Outputs& want, const Effort& effort) const {
  Verdict verdict;
  int64_t largest = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (got_[i] == nullptr) continue;
    Comparison comparison = compare_one(want, i, effort);
    for (Failure& failure : comparison.findings.failures) {
      if (!failure.witness) continue;
      failure.witness->output = static_cast<int64_t>(i);
      failure.witness->argument = want[i].writes;
    }
    verdict.findings.merge(comparison.findings);
    verdict.beyond_noise =
        verdict.beyond_noise || (comparison.worst && !comparison.findings.failures.empty());
    verdict.hopeless = verdict.hopeless || comparison.hopeless;
    verdict.worst = std::max(verdict.worst, comparison.worst);
    if (!verdict.rmse) verdict.rmse = comparison.rmse;
    if (got_[i]->numel() > largest) verdict.swamped = comparison.swamped;
    largest = std::max(largest, got_[i]->numel());
  }
  return verdict;
}

}  // namespace crossref::harness
