#include "harness/checks/verdict.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/random.h"
#include "harness/checks/accuracy.h"
#include "harness/checks/discrete.h"
#include "harness/checks/eager_noise.h"
#include "harness/checks/fused_steps.h"
#include "harness/checks/nonfinite.h"
#include "harness/checks/order.h"
#include "harness/checks/sensitivity.h"
#include "opinfo/case/settings.h"
#include "opinfo/case/tags.h"

namespace crossref::harness {
namespace {

/// The arguments with each floating scalar, or tensor without dimensions, rounded to `dtype`. Nothing if that
/// changes none.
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

bool have_same_sizes(const Outputs& some, const Outputs& others) {
  const auto sizes = [](const Output& output) { return output.value.sizes; };
  return std::ranges::equal(some, others, {}, sizes, sizes);
}

/// By what factor this many draws may understate the noise of many elements.
double doubt_after(int draws) { return 1 + 3.0 / draws; }

class Judge {
 public:
  Judge(const Trial& trial, const std::vector<const Array*>& got)
      : trial_(trial),
        info_(trial.subject.info),
        args_(trial.inputs.values),
        got_(got),
        is_users_(trial.subject.reference == ReferenceKind::spec || trial.subject.likeness),
        is_plain_like_(trial.subject.likeness && trial.subject.op->is_plain),
        base_(trial.want),
        slopes_(got.size()),
        steps_(got.size()) {
    if (const auto* stepwise = info_.reference.target<Stepwise>()) {
      stepwise_ = *stepwise;
      composition_ = stepwise->composition();
    }
    for (std::size_t i = 0; i < got.size(); ++i) terms_.push_back(terms_of(i));
  }

  Verdict operator()() {
    // The indices decide which element is compared with which, so they come before all other allowances.
    const bool has_choices = composition_.choices > 0 || composition_.listings > 1;
    if (has_choices) verdict_ = compare_all(*base_);
    if (has_choices && verdict_.passed()) return verdict_;
    if (has_choices) follow_choices(std::nullopt);
    settle();
    if (passes() || passes_nonfinite() || passes_with_sensitivity() || passes_at_boundaries() ||
        passes_with_rounded_scalars())
      return verdict_;
    if (const std::optional<Rounding> rounding = eager_rounding(); rounding && passes_as_eager(*rounding)) {
      verdict_.eager_only = true;
      return verdict_;
    }
    Verdict verdict = explained();
    if (verdict.findings.failed(Check::nonfinite) && is_out_of_range()) return {.out_of_range = true};
    return verdict;
  }

  /// After the verdict.
  [[nodiscard]] Undecided undecided() const {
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

 private:
  struct Effort {
    double doubt = 0;
    bool explains = false;
  };

  [[nodiscard]] const Outputs& want() const {
    return settled_ ? *settled_ : ordered_ ? ordered_->want : *base_;
  }

  Outputs& own_want() { return settled_ ? *settled_ : settled_.emplace(want()); }

  [[nodiscard]] Formula formula() const { return stepwise_ ? Formula(*stepwise_) : info_.reference; }

  bool passes(double doubt = 0) {
    verdict_ = compare_all(want(), {.doubt = doubt});
    return verdict_.passed();
  }

  /// Without any sensitivity, the worst element would be one that cancels, with a limit that no kernel meets.
  Verdict explained() {
    if (!glances_.empty()) {
      slopes_.swap(glances_);
      Verdict verdict = compare_all(want(), {.explains = true});
      if (!verdict.passed()) return verdict;
      slopes_.swap(glances_);
    }
    return compare_all(want(), {.explains = true});
  }

  /// Lets the op's rule take the kernel's answer wherever that is right too.
  [[nodiscard]] Outputs settled(Outputs want) const {
    if (!info_.accuracy.choice.settle) return want;
    std::vector<Array> got;
    for (std::size_t i = 0; i < want.size(); ++i) {
      const bool fits = got_[i] != nullptr && (got_[i]->dtype == want[i].value.dtype || is_widened(i));
      got.push_back(fits ? *got_[i] : want[i].value);
    }
    info_.accuracy.choice.settle(args_, got, want);
    return want;
  }

  void settle() {
    settled_.reset();
    if (info_.accuracy.choice.settle) settled_ = settled(want());
  }

  bool follow_choices(const std::optional<Rounding>& rounding) {
    std::optional<Ordered> ordered = settle_order(*info_.reference.target<Stepwise>(), args_, rounding, got_);
    if (!ordered) return false;
    ordered_ = std::move(ordered);
    stepwise_ = ordered_->reference;
    base_ = &ordered_->base;
    return true;
  }

  bool passes_nonfinite() {
    if (!is_users_ || !has_nonfinite(args_)) return false;
    if (stepwise_) {
      for (std::size_t i = 0; i < got_.size() && composition_.attends; ++i) {
        if (got_[i] != nullptr) settle_empty_rows(*got_[i], own_want()[i]);
      }
      settle_unused_nan(formula(), args_, got_, own_want());
      if (trial_.dtype == DType::bfloat16 && composition_.takes_infinity && composition_.spreads)
        settle_spoilt_products(*stepwise_, args_, own_want());
    } else if (is_plain_like_ && !is_exact()) {
      for (Output& output : own_want()) allow_any_nonfinite(output);
    } else {
      return false;
    }
    return passes();
  }

  /// Sensitivity only widens the unit, and costs two references a draw, so it is measured only as needed. A
  /// registry op gets every draw, so that the errors which tables cap do not depend on when drawing stops. So
  /// does a small case of a formula, where they cost next to nothing.
  bool passes_with_sensitivity() {
    if (!verdict_.beyond_noise) return false;
    const bool is_converted = !info_.accuracy.reduces && trial_.subject.reference != ReferenceKind::spec;
    const std::optional<Args> converted =
        is_converted ? std::optional(with_floating_integers(args_, got_[0])) : std::nullopt;
    const Formula reference = formula();
    Sensitivity sensitivity(reference, converted ? *converted : args_, *base_);
    int64_t elements = 0;
    args_.for_each_tensor([&](const std::string&, const Array& input) { elements += input.numel(); });
    const bool stops_early = is_users_ && (stepwise_ || elements > 256);
    if (stops_early) {
      for (std::size_t i = 0; i < got_.size(); ++i) slopes_[i] = sensitivity.glance(i);
      const bool is_hopeless = compare_all(want(), {.doubt = doubt_after(1)}).hopeless;
      if (is_hopeless) glances_ = slopes_;
      for (std::vector<double>& slopes : slopes_) slopes.clear();
      if (is_hopeless) return false;
    }
    for (int draws = stops_early ? 1 : 2; draws <= Sensitivity::draws; draws *= stops_early ? 2 : 4) {
      sensitivity.draw_until(draws);
      for (std::size_t i = 0; i < got_.size(); ++i) slopes_[i] = sensitivity.of(i);
      // The draws to come count as none, which understates the noise further.
      if (passes(doubt_after(draws) * std::sqrt(Sensitivity::draws / static_cast<double>(draws))))
        return true;
      if (!verdict_.beyond_noise || (stops_early && verdict_.hopeless)) break;
    }
    return false;
  }

  /// Where the reference quantises on its way, a value on a boundary may go either way. What that does to
  /// each element joins its sensitivity.
  bool passes_at_boundaries() {
    if (!composition_.quantises || !verdict_.beyond_noise || !trial_.dtype) return false;
    const DType dtype = is_floating(*trial_.dtype) ? *trial_.dtype : DType::float32;
    const double step = 2 * element_limit * accumulator_roundoff(dtype);
    // All go up, all go down, and then they go at random, since the effects of many may cancel in a sum.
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
    return passes();
  }

  bool passes_with_rounded_scalars() {
    if (!trial_.dtype || facts(*trial_.dtype).precision == 53) return false;
    std::vector<DType> dtypes = {*trial_.dtype};
    // A composition's sensitivity has moved each step by as much as float32 does.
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
          return true;
        }
      } catch (const std::runtime_error&) {
        continue;
      }
    }
    return false;
  }

  /// Nothing if eager PyTorch would round nothing to a half type, or the kernel is not held to it.
  [[nodiscard]] std::optional<Rounding> eager_rounding() const {
    const bool is_spec = trial_.subject.reference == ReferenceKind::spec;
    const bool everywhere = is_spec && !info_.accuracy.rounds_intermediate.empty();
    if ((!is_spec && !is_plain_like_) || (setting(trial_.call.settings, "rounding") == "once" && !everywhere))
      return std::nullopt;
    std::optional<DType> half;
    for (const Output& output : *base_) half = is_half(output.value.dtype) ? output.value.dtype : half;
    args_.for_each_tensor(
        [&](const std::string&, const Array& input) { half = is_half(input.dtype) ? input.dtype : half; });
    if (!half && !composition_.narrows) return std::nullopt;
    const bool is_tested = trial_.dtype && is_floating(*trial_.dtype) && facts(*trial_.dtype).bytes > 1;
    return Rounding{.dtype = is_tested ? *trial_.dtype : half.value_or(DType::float32),
                    .everywhere = everywhere};
  }

  bool passes_as_eager(Rounding rounding) {
    bool has_widened = false;
    for (std::size_t i = 0; i < got_.size(); ++i) has_widened = has_widened || is_widened(i);
    allows_half_precision_ = true;
    if (has_widened && passes()) return true;
    if (is_plain_like_) {
      if (passes_with_wider_windows(rounding.dtype)) return true;
      const RoundedReference reference = rounded_model(*trial_.subject.likeness, args_);
      if (!reference || !is_half(rounding.dtype)) return false;
      return find_fused(trial_.subject.likeness->model_schema().name)->is_gelu
                 ? passes_with_gelu_in_steps(reference, rounding)
                 : passes_with_draws(reference, rounding);
    }
    if (!stepwise_ || (composition_.is_opaque && !rounding.everywhere)) return passes_with_guess();
    // One step, rounded, is what the plain rule has allowed for.
    const bool is_one_step = composition_.steps <= 1 && !composition_.fuses && !composition_.narrows;
    const auto is_half_result = [](const Output& output) { return is_half(output.value.dtype); };
    if (is_one_step && !rounding.everywhere && std::ranges::all_of(*base_, is_half_result)) return false;
    if (composition_.names_float64) rounding.means_float64 = stepwise_->means_float64(args_);
    if (composition_.choices > 0 && composition_.steps > 1 && follow_choices(rounding)) {
      settle();
      if (passes_nonfinite() || passes()) return true;
    }
    const RoundedReference reference = rounded_steps(*stepwise_, args_);
    return passes_with_crossings(reference, rounding) || passes_with_draws(reference, rounding) ||
           (composition_.has_gelu && passes_with_gelu_in_steps(reference, rounding));
  }

  /// On AVX-512, eager PyTorch's bfloat16 convolution carries a NaN into windows that do not hold it.
  bool passes_with_wider_windows(DType dtype) {
    if (dtype != DType::bfloat16 || !has_nonfinite(args_) ||
        trial_.subject.likeness->model_schema().name.find("conv") == std::string::npos)
      return false;
    std::ranges::for_each(own_want(), allow_spreading);
    return passes();
  }

  /// Those steps give other values, which take the place of the reference's.
  bool passes_with_gelu_in_steps(const RoundedReference& reference, Rounding rounding) {
    rounding.spells_out_gelu = true;
    Outputs base;
    try {
      base = reference(rounding);
    } catch (const std::runtime_error&) {
      return false;
    }
    if (!have_same_sizes(base, *base_)) return false;
    Judge other(trial_, got_);
    other.stepwise_ = stepwise_;
    other.base_ = &base;
    other.slopes_ = slopes_;
    other.allows_half_precision_ = true;
    other.settle();
    if (!other.passes() && !other.passes_nonfinite() && !other.passes_with_draws(reference, rounding))
      return false;
    verdict_ = other.verdict_;
    return true;
  }

  bool passes_with_guess() {
    if (!info_.accuracy.reduces) return false;
    guesses_.resize(got_.size());
    for (std::size_t i = 0; i < got_.size(); ++i) {
      if (got_[i] == nullptr || !is_half(got_[i]->dtype)) continue;
      guesses_[i] = guessed_noise(want()[i].value, got_[i]->dtype);
      steps_[i] = &guesses_[i];
    }
    return passes();
  }

  /// For the results that a step's rounding moves by a whole unit or not at all.
  bool passes_with_crossings(const RoundedReference& reference, Rounding rounding) {
    std::vector<const Array*> discrete(got_.size());
    for (std::size_t i = 0; i < got_.size(); ++i) {
      const Array& value = want()[i].value;
      // What a spec quantises for its reference is no result of eager PyTorch's, and must be rounded once.
      const bool is_quantised = facts(value.dtype).bytes == 1 && value.dtype != DType::boolean;
      const bool is_discrete =
          is_quantised ? composition_.quantises || rounding.everywhere : is_whole(value.dtype);
      if (is_discrete && got_[i] != nullptr && got_[i]->dtype == value.dtype) discrete[i] = got_[i];
    }
    if (std::ranges::count(discrete, nullptr) == std::ssize(discrete)) return false;
    const auto moved = [&](int draw) {
      // Most draws then move an element by more than eager PyTorch errs.
      constexpr double gain = 3;
      rounding.draw = (draw + 1) / 2;
      rounding.gain = draw == 0 ? 0 : draw % 2 == 0 ? gain : -gain;
      return reference(rounding);
    };
    settle_crossings(moved, discrete, own_want());
    return passes();
  }

  bool passes_with_draws(const RoundedReference& reference, const Rounding& rounding) {
    if (!verdict_.beyond_noise) return false;
    EagerNoise& noise = eager_.emplace(reference, rounding, *base_);
    for (std::size_t i = 0; i < got_.size(); ++i) steps_[i] = &noise.of(i);
    // A softmax of huge scores moves by a jump or not at all, so a few draws show nothing of the rest.
    const bool jumps = (composition_.attends || is_plain_like_) && has_values(ValuesTag::huge);
    for (int draws = 1; draws <= EagerNoise::draws; draws *= 2) {
      noise.draw_until(draws);
      if (passes(doubt_after(draws))) return true;
      if (!verdict_.beyond_noise || (draws > 1 && verdict_.hopeless && !jumps)) break;
    }
    return false;
  }

  /// Whether a sample's made-up values are too large for the float16 steps of the reference itself.
  [[nodiscard]] bool is_out_of_range() const {
    const Case& call = trial_.call;
    if (!eager_ || !stepwise_ || !call.required.empty()) return false;
    if (call.axis != Axis::values && call.axis != Axis::mix) return false;
    const auto nears_overflow = [](const Output& output) {
      return output.value.dtype == DType::float16 &&
             std::ranges::any_of(output.value.real, nears_float16_overflow);
    };
    return stepwise_->composition().overflows_product ||
           (is_users_ && composition_.sums && composition_.steps > 1 &&
            std::ranges::any_of(want(), nears_overflow));
  }

  [[nodiscard]] bool has_values(ValuesTag kind) const {
    return trial_.call.required.empty() && tags_of(trial_.call).has_values(kind);
  }

  [[nodiscard]] bool is_exact() const { return info_.accuracy.exact && info_.accuracy.exact(args_); }

  [[nodiscard]] bool is_widened(std::size_t i) const {
    const Output& want = (*trial_.want)[i];
    return got_[i] != nullptr && got_[i]->dtype == DType::float32 && want.other_dtype != DType::float32 &&
           may_be_float32(trial_, want);
  }

  [[nodiscard]] int64_t terms_of(std::size_t i) const {
    if (!info_.accuracy.reduces || got_[i] == nullptr) return 1;
    int64_t terms = info_.accuracy.reduces(args_);
    const int64_t results = std::max<int64_t>(got_[i]->numel(), 1);
    args_.for_each_tensor([&](const std::string&, const Array& input) {
      if (trial_.subject.guesses_terms) terms = std::max(terms, input.numel() / results);
    });
    return terms;
  }

  /// The unit roundoff of what the op may round on its way.
  [[nodiscard]] double intermediate_roundoff() const {
    double input = 0;
    args_.for_each_tensor([&](const std::string&, const Array& array) {
      if (!is_whole(array.dtype)) input = std::max(input, unit_roundoff(array.dtype));
    });
    if (info_.accuracy.matrix_product ||
        (trial_.subject.reference == ReferenceKind::aten_float64 && info_.accuracy.reduces)) {
      // TF32 has float16's precision, and may cut off in place of rounding.
      if (trial_.dtype == DType::float32 && setting(trial_.call.settings, "tf32") == "true")
        return 2 * unit_roundoff(DType::float16);
      if (setting(trial_.call.settings, "reduced_precision_reductions") == "true") return 4 * input;
    }
    // A spec's word on it is heard by the rule for eager PyTorch, which tells a whole sum from one step.
    return info_.accuracy.rounds_intermediate.empty() || stepwise_ ? 0 : input;
  }

  /// A composition that turns out to be pointwise gets only float32's part of the median.
  [[nodiscard]] double median_share(DType dtype) const {
    if (!stepwise_ || composition_.sums || !is_half(dtype) || !trial_.subject.guesses_terms) return 1;
    const NoiseScale scale = noise_scale(dtype, 1);
    return scale.growth / scale.element;
  }

  [[nodiscard]] Comparison compare_one(const Outputs& outputs, std::size_t i, const Effort& effort) const {
    const Array& got = *got_[i];
    const Output& want = outputs[i];
    Noise noise{.exact = is_exact(),
                .pointwise = !info_.accuracy.reduces,
                .terms = terms_[i],
                .intermediate = intermediate_roundoff(),
                .sensitivity = slopes_[i],
                .steps = steps_[i],
                .median_share = median_share(got.dtype),
                .doubt = effort.doubt,
                .explains = effort.explains};
    // An output of another dtype is held to the coarser of the two, so that one fault makes one failure.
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

  [[nodiscard]] Verdict compare_all(const Outputs& want) const { return compare_all(want, {}); }

  [[nodiscard]] Verdict compare_all(const Outputs& want, const Effort& effort) const {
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

  const Trial& trial_;
  const OpInfo& info_;
  const Args& args_;
  const std::vector<const Array*>& got_;
  bool is_users_;
  bool is_plain_like_;
  std::optional<Stepwise> stepwise_;
  Composition composition_;
  std::vector<int64_t> terms_;

  const Outputs* base_;  ///< What draws are measured against.
  std::optional<Ordered> ordered_;
  std::optional<Outputs> settled_;
  std::vector<std::vector<double>> slopes_;
  std::vector<std::vector<double>> glances_;  ///< In their place, if drawing was of no use.
  std::optional<EagerNoise> eager_;
  std::vector<StepNoise> guesses_;
  std::vector<const StepNoise*> steps_;
  bool allows_half_precision_ = false;  ///< In a float32 result that stands for a half one.
  Verdict verdict_;
};

}  // namespace

bool may_be_float32(const Trial& trial, const Output& want) {
  if (!is_half(want.value.dtype) || !want.writes.empty() || trial.subject.op == nullptr) return false;
  // A model that takes a reduction is a loss.
  const auto& likeness = trial.subject.likeness;
  if (likeness && likeness->model_schema().find("reduction") != nullptr) return true;
  // A spec that states the dtype leaves no other.
  if (likeness ? !trial.subject.op->is_plain
               : trial.subject.reference != ReferenceKind::spec || !want.other_dtype)
    return false;
  // Where nothing is reduced, float32 is a cast that was forgotten, and it would spread through a model.
  const auto& sizes = want.value.sizes;
  bool is_reduced = false;
  trial.inputs.values.for_each_tensor([&](const std::string&, const Array& input) {
    is_reduced = is_reduced || input.rank() > want.value.rank();
  });
  return is_reduced || sizes.empty() || std::ranges::count(sizes, 1) > 0;
}

Verdict judge_values(const Trial& trial, const std::vector<const Array*>& got) {
  Judge judge(trial, got);
  Verdict verdict = judge();
  verdict.undecided = judge.undecided();
  return verdict;
}

}  // namespace crossref::harness
