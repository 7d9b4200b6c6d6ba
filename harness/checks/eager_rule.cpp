// The eager rule. This part of ValueJudge passes a user's kernel if it is as accurate as its reference would
// be in eager PyTorch, which rounds after every step.
#include <algorithm>

#include "harness/checks/discrete.h"
#include "harness/checks/fused_steps.h"
#include "harness/checks/nonfinite.h"
#include "harness/checks/verdict.h"
#include "opinfo/case/settings.h"
#include "opinfo/case/tags.h"

namespace crossref::harness {

std::optional<Rounding> ValueJudge::eager_rounding() const {
  const bool is_spec = trial_.subject.reference == ReferenceKind::spec;
  const bool everywhere = is_spec && !info_.accuracy.rounds_intermediate.empty();
  if ((!is_spec && !is_function_with_like_) ||
      (setting(trial_.call.settings, "rounding") == "once" && !everywhere))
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

bool ValueJudge::passes_as_eager(Rounding rounding) {
  bool has_widened = false;
  for (std::size_t i = 0; i < got_.size(); ++i) has_widened = has_widened || is_widened(i);
  allows_half_precision_ = true;
  if (has_widened && passes()) return true;
  if (is_function_with_like_) {
    if (passes_with_wider_windows(rounding.dtype)) return true;
    const RoundedReference reference = rounded_model(*trial_.subject.likeness, args_);
    if (!reference || !is_half(rounding.dtype)) return false;
    return find_fused(trial_.subject.likeness->model_schema().name)->is_gelu
               ? passes_with_gelu_in_steps(reference, rounding)
               : passes_with_draws(reference, rounding);
  }
  if (!stepwise_ || (composition_.is_opaque && !rounding.everywhere)) return passes_with_guess();
  // The plain accuracy rule already allows for a single rounded step.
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

bool ValueJudge::passes_with_wider_windows(DType dtype) {
  if (dtype != DType::bfloat16 || !has_nonfinite(args_) ||
      trial_.subject.likeness->model_schema().name.find("conv") == std::string::npos)
    return false;
  apply(Allowance::convolution_spreads_nan, own_want(),
        [](Outputs& want) { std::ranges::for_each(want, allow_spreading); });
  return passes();
}

bool ValueJudge::passes_with_gelu_in_steps(const RoundedReference& reference, Rounding rounding) {
  rounding.spells_out_gelu = true;
  Outputs base;
  try {
    base = reference(rounding);
  } catch (const std::runtime_error&) {
    return false;
  }
  if (!have_same_sizes(base, *base_)) return false;
  ValueJudge other(trial_, got_);
  other.stepwise_ = stepwise_;
  other.base_ = &base;
  other.slopes_ = slopes_;
  other.margins_ = margins_;
  other.truncation_ = truncation_;
  other.allows_half_precision_ = true;
  other.tolerates_ = true;
  other.settle();
  if (!other.passes() && !other.passes_nonfinite() && !other.passes_with_draws(reference, rounding))
    return false;
  verdict_ = other.verdict_;
  applied_ = std::move(other.applied_);
  applied_.push_back(Allowance::gelu_in_steps);
  return true;
}

bool ValueJudge::passes_with_guess() {
  if (!info_.accuracy.reduces) return false;
  guesses_.resize(got_.size());
  for (std::size_t i = 0; i < got_.size(); ++i) {
    if (got_[i] == nullptr || !is_half(got_[i]->dtype)) continue;
    guesses_[i] = guessed_noise(want()[i].value, got_[i]->dtype);
    steps_[i] = &guesses_[i];
  }
  return passes();
}

bool ValueJudge::passes_with_crossings(const RoundedReference& reference, Rounding rounding) {
  std::vector<const Array*> discrete(got_.size());
  std::vector<std::optional<reference::Packing>> packings(got_.size());
  for (std::size_t i = 0; i < got_.size(); ++i) {
    const Array& value = want()[i].value;
    if (const auto& packing = info_.reference.target<Stepwise>()->packing; packing && !want()[i].absent)
      packings[i] = packing(want()[i], i);
    // If the spec, and not the reference, quantises a result, eager PyTorch has no say in it, and it must be
    // rounded only once.
    const bool is_quantised = packings[i] || (facts(value.dtype).bytes == 1 && value.dtype != DType::boolean);
    const bool is_discrete =
        is_quantised ? composition_.quantises || rounding.everywhere : is_whole(value.dtype);
    if (is_discrete && got_[i] != nullptr && got_[i]->dtype == value.dtype) discrete[i] = got_[i];
  }
  if (std::ranges::count(discrete, nullptr) == std::ssize(discrete)) return false;
  const auto moved = [&](int draw) {
    // With this gain, most draws move an element by more than the error of eager PyTorch.
    constexpr double gain = 3;
    rounding.draw = (draw + 1) / 2;
    rounding.gain = draw == 0 ? 0 : draw % 2 == 0 ? gain : -gain;
    return reference(rounding);
  };
  apply(Allowance::quantization_boundary, own_want(),
        [&](Outputs& want) { accept_crossings(moved, discrete, packings, want); });
  return passes();
}

bool ValueJudge::passes_with_draws(const RoundedReference& reference, const Rounding& rounding) {
  if (!verdict_.beyond_noise) return false;
  EagerNoise& noise = eager_.emplace(reference, rounding, *base_);
  for (std::size_t i = 0; i < got_.size(); ++i) steps_[i] = &noise.of(i);
  // A softmax of huge scores either jumps or does not change, so a few draws do not predict the others.
  const bool jumps = (composition_.attends || is_function_with_like_) && has_values(ValuesTag::huge);
  for (int draws = 1; draws <= EagerNoise::draws; draws *= 2) {
    noise.draw_until(draws);
    if (passes(doubt_after(draws))) return true;
    if (!verdict_.beyond_noise || (draws > 1 && verdict_.hopeless && !jumps)) break;
  }
  return false;
}

bool ValueJudge::is_out_of_range() const {
  const Case& call = trial_.call;
  if (!eager_ || !stepwise_ || !call.required.empty()) return false;
  if (call.axis != Axis::values && call.axis != Axis::mix) return false;
  const auto nears_overflow = [](const Output& output) {
    return output.value.dtype == DType::float16 &&
           std::ranges::any_of(output.value.real, nears_float16_overflow);
  };
  return stepwise_->composition().overflows_product ||
         (has_user_reference_ && composition_.sums && composition_.steps > 1 &&
          std::ranges::any_of(want(), nears_overflow));
}

bool ValueJudge::has_values(ValuesTag kind) const {
  return trial_.call.required.empty() && tags_of(trial_.call).has_values(kind);
}

}  // namespace crossref::harness
