#include "harness/checks/gradient/judge.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "harness/checks/accuracy.h"
#include "harness/checks/gradient/vanishing.h"
#include "harness/checks/gradient/wanted.h"
#include "harness/checks/stepwise.h"
#include "harness/checks/verdict.h"
#include "opinfo/case/settings.h"

namespace crossref::harness {
namespace {

constexpr int most_draws = 16;
/// If eager PyTorch's error exceeds this fraction of a gradient's RMS, as when a long sum stops growing, that
/// is a bug in PyTorch and does not excuse the kernel.
constexpr double most_eager_error = 0x1p-6;

struct Finding {
  GradientVerdict verdict;
  std::size_t leaf = 0;       ///< The index of the leaf that fails.
  double excess = 0;          ///< The failure's error divided by its limit.
  double overall_excess = 0;  ///< The RMSE divided by its limit.
  bool is_broad = false;      ///< Many elements contribute to the error.
  bool is_erratic = false;    ///< See ExpectedGradient::is_erratic.
  bool is_certain = false;    ///< More draws would hardly move its limit.
};

class Judge {
 public:
  Judge(const GradientTrial& trial, const Twin& twin, DrawCache& cache, bool approximates_sines)
      : trial_(trial),
        subject_(trial.forward.subject),
        args_(trial.forward.inputs.values),
        twin_(twin),
        is_user_op_(!subject_.op->is_aten),
        coarsest_(coarsest_dtype(trial.want.values, trial.incoming)),
        drawn_dtype_(coarsest_ == DType::float64 ? DType::float32 : coarsest_),
        is_pointwise_(is_pointwise()),
        draws_(twin, args_, trial.incoming, drawn_dtype_, is_user_op_, cache) {
    if (approximates_sines) draws_.approximate_sines();
    for (const Array& gradient : trial.want.values) want_.emplace_back(gradient);
    if (!is_user_op_) return;
    for (ExpectedGradient& wanted : want_) wanted.allow_overflow();
  }

  GradientVerdict judge() {
    if (!leave_out_nonfinite()) return {.unchecked = "the result is not finite"};
    // The remaining steps only widen the limits, and cost many backward passes, so try without them first.
    GradientVerdict first = find(1, /*explains=*/false).verdict;
    if (!first.failure) return first;
    return is_user_op_ ? judge_foreign() : judge_aten();
  }

  [[nodiscard]] bool has_sine() const { return draws_.has_sine(); }

 private:
  static GradientVerdict on_a_kink() { return {.unchecked = "the inputs lie on a kink"}; }

  /// Draws not yet made count as zero change, so gradients that pass early would also pass with all the
  /// draws.
  GradientVerdict judge_aten() {
    if (!leave_out_kinks()) return on_a_kink();
    for (int number = 0; number < most_draws; ++number) {
      add_draw(number);
      if (number != 1) continue;
      if (GradientVerdict early = find(most_draws).verdict; !early.failure) return early;
    }
    return find(most_draws).verdict;
  }

  /// Doubles the draws until the gradients pass, or more of them could not explain the error.
  GradientVerdict judge_foreign() {
    std::vector<std::vector<double>> terms = vanishing_terms(trial_);
    for (std::size_t leaf = 0; leaf < want_.size(); ++leaf) want_[leaf].least_noise = std::move(terms[leaf]);
    if (is_half(coarsest_) && !is_pointwise_)
      std::ranges::for_each(want_, &ExpectedGradient::set_noise_floor);
    add_draw(0);
    const bool is_smooth = draws_.is_smooth();
    if (!is_smooth && !leave_out_kinks()) return on_a_kink();
    for (int count = 1;; count *= 2) {
      // Pairs of opposite draws are sure to cross a nearby kink, but independent draws measure a slope
      // better.
      for (int next = std::max(count / 2, 1); next < count; ++next) add_draw(is_smooth ? 2 * next + 2 : next);
      Finding finding = find(count);
      if (!finding.verdict.failure) return has_kink_ && !is_pointwise_ ? on_a_kink() : finding.verdict;
      // Rounding may push a value across a kink that few draws cross, and that value may affect every
      // element.
      const bool may_jump = !is_smooth && !(is_pointwise_ && finding.is_broad) && count < most_draws / 2;
      if (count == most_draws || (!may_jump && finding.excess > doubt(count, finding)))
        return judge_as_eager(std::move(finding), count);
    }
  }

  /// The draws miss cancellation and underflow inside each op of a backward pass, so the errors that the
  /// reference really makes in eager PyTorch count as noise too. A large error there is a LibTorch bug. It
  /// does not excuse a handwritten gradient, and a gradient that LibTorch computes is then left unchecked.
  GradientVerdict judge_as_eager(Finding finding, int draws) {
    const bool is_held_to_eager = (subject_.composition || (subject_.likeness && subject_.op->is_plain)) &&
                                  setting(trial_.forward.call.settings, "rounding") != "once";
    const Gradients& got = trial_.got;
    if (!is_held_to_eager || coarsest_ == DType::float64 ||
        (got.is_handwritten[finding.leaf] &&
         !want_[finding.leaf].is_within(got.values[finding.leaf].real, 3 * most_eager_error)))
      return std::move(finding.verdict);
    const std::optional<Gradients> eager = twin_.eager(args_, trial_.incoming);
    if (!eager) return std::move(finding.verdict);
    for (std::size_t leaf = 0; leaf < want_.size(); ++leaf) {
      const std::vector<double>& theirs = eager->values[leaf].real;
      const double unit =
          intermediate_roundoff() + noise_scale(coarsest_, terms(want_[leaf].output.value)).growth;
      if (want_[leaf].is_within(theirs, most_eager_error)) want_[leaf].add_eager_noise(theirs, unit);
    }
    for (bool shares_fault = false;; shares_fault = true) {
      finding = find(draws);
      if (!finding.verdict.failure)
        return {.unchecked = finding.verdict.unchecked, .eager_only = true, .shares_fault = shares_fault};
      ExpectedGradient& want = want_[finding.leaf];
      const double theirs = want.rmse(eager->values[finding.leaf].real);
      const bool is_as_wrong =
          want.eager_noise.empty() && theirs != 0 &&
          (!std::isfinite(theirs) || want.rmse(got.values[finding.leaf].real) <= 4 * theirs);
      if (got.is_handwritten[finding.leaf] || !eager->is_builtin || !is_as_wrong)
        return std::move(finding.verdict);
      want.output.leeway.assign(want.output.value.numel(), Leeway::any);
    }
  }

  /// The factor by which `count` draws may underestimate a limit.
  static double doubt(int count, const Finding& finding) {
    if (finding.is_erratic) return HUGE_VAL;
    if (count == 1) return finding.overall_excess > 64 && finding.is_broad ? 1 : HUGE_VAL;
    if (finding.is_certain) return 1;
    return count == 2 ? 32 : count == 4 ? 6 : 1.5;
  }

  /// Excludes the gradients of results that are NaN or infinite, since those have no derivative. Returns
  /// false if every gradient may be affected.
  bool leave_out_nonfinite() {
    // The -inf of a mask may pass through to the result, as it does in log_softmax.
    const bool takes_masks =
        is_user_op_ && !is_pointwise_ &&
        std::ranges::all_of(want_, [](const ExpectedGradient& want) { return want.output.leeway.empty(); });
    for (std::size_t output = 0; output < trial_.incoming.size(); ++output) {
      if (trial_.incoming[output].is_none()) continue;
      const Array& result = trial_.results[output]->value;
      for (std::size_t i = 0; i < result.real.size(); ++i) {
        if (std::isfinite(result.real[i]) || (takes_masks && result.real[i] == -HUGE_VAL && has_mask()))
          continue;
        if (!is_pointwise_) return false;
        for (ExpectedGradient& want : want_) {
          if (want.output.value.sizes == result.sizes) {
            want.output.allow(static_cast<int64_t>(i / parts_of(result)), Leeway::any);
          } else {
            want.output.leeway.assign(want.output.value.numel(), Leeway::any);
          }
        }
      }
    }
    return true;
  }

  bool has_mask() {
    if (has_mask_) return true;
    args_.for_each_tensor([&](const std::string&, const Array& input) {
      has_mask_ = has_mask_ || std::ranges::count(input.real, -HUGE_VAL) > 0;
    });
    return has_mask_;
  }

  /// Excludes the elements whose gradient jumps under a tiny perturbation. Any subgradient is correct there,
  /// but NaN is not. Returns false if nothing is left to check.
  bool leave_out_kinks() {
    for (const double step : {0x1p-44, -0x1p-44}) {
      const std::optional<Gradients> near = twin_(nudged(args_, {.step = step}), trial_.incoming);
      for (std::size_t leaf = 0; near && leaf < want_.size(); ++leaf)
        leave_out_jumps(leaf, near->values[leaf]);
    }
    has_kink_ = has_kink_ || (!is_pointwise_ && ranks() && jumps_at_a_tie());
    if (is_pointwise_ || !has_kink_) return true;
    bool has_nonfinite = false;
    for (std::size_t leaf = 0; is_user_op_ && leaf < want_.size(); ++leaf) {
      const std::vector<double>& got = trial_.got.values[leaf].real;
      for (std::size_t i = 0; i < got.size(); ++i) {
        if (std::isfinite(got[i])) want_[leaf].leave_open(i);
        has_nonfinite = has_nonfinite || !want_[leaf].is_open(i);
      }
    }
    return has_nonfinite;
  }

  /// Whether the reference picks or orders floating elements.
  [[nodiscard]] bool ranks() const {
    const auto* stepwise = subject_.info.reference.target<Stepwise>();
    bool found = false;
    if (stepwise != nullptr)
      stepwise->evaluate(
          args_, {.steer = [&](std::size_t, const Ranking& ranking) { found = found || !ranking.is_whole; }});
    return found;
  }

  /// Detects ties by an absolute perturbation. Sort keys that are computed from inputs near 0, as by a
  /// softmax, stay tied under any relative one.
  [[nodiscard]] bool jumps_at_a_tie() const {
    for (const double step : {0x1p-26, -0x1p-26}) {
      Args moved = args_;
      moved.for_each_tensor([&](const std::string& name, Array& input) {
        const Random random(0, name);
        for (std::size_t i = 0; i < input.real.size(); ++i) input.real[i] += step * random.normal(i);
      });
      const std::optional<Gradients> near = twin_(moved, trial_.incoming);
      for (std::size_t leaf = 0; near && leaf < want_.size(); ++leaf) {
        const Output& want = want_[leaf].output;
        for (std::size_t i = 0; i < want.value.real.size(); ++i) {
          const double change = std::abs(near->values[leaf].real[i] - want.value.real[i]);
          if (change > 0x1p-6 * want.cancels[i / parts_of(want.value)] + 0x1p-20) return true;
        }
      }
    }
    return false;
  }

  void leave_out_jumps(std::size_t leaf, const Array& near) {
    ExpectedGradient& want = want_[leaf];
    const double bound = std::min(facts(coarsest_).max, 0x1p40);
    for (std::size_t i = 0; i < near.real.size(); ++i) {
      const double size =
          want.output.cancels[i / parts_of(near)] + (want.least_noise.empty() ? 0 : want.least_noise[i]);
      if (std::abs(near.real[i] - want.output.value.real[i]) <= 0x1p-16 * size + 0x1p-60) continue;
      has_kink_ = true;
      const bool is_bounded = std::abs(near.real[i]) <= bound;
      if (!is_user_op_ || !is_bounded || std::isfinite(trial_.got.values[leaf].real[i])) want.leave_open(i);
    }
  }

  void add_draw(int number) {
    const std::optional<Gradients> draw = draws_(number);
    for (std::size_t leaf = 0; draw && leaf < want_.size(); ++leaf)
      want_[leaf].add_draw(draw->values[leaf].real, unit_roundoff(drawn_dtype_));
  }

  [[nodiscard]] Finding find(int draws, bool explains = true) const {
    bool informs = false;
    for (std::size_t leaf = 0; leaf < want_.size(); ++leaf) {
      const Output& want = want_[leaf].output;
      const std::vector<double> spread = want_[leaf].sensitivity(draws);
      const Noise noise{.pointwise = is_pointwise_,
                        .terms = terms(want.value),
                        .intermediate = intermediate_roundoff(),
                        .sensitivity = spread,
                        .explains = explains};
      const std::string label = text("the gradient of '{}': ", trial_.leaves[leaf]);
      Comparison comparison = compare(trial_.got.values[leaf], want, noise, label);
      std::vector<Failure>& failures = comparison.findings.failures;
      if (!explains && !failures.empty()) return {.verdict = {.failure = std::move(failures[0])}};
      const bool is_tight = is_user_op_ && is_half(coarsest_);
      const Overall overall = is_tight || !failures.empty()
                                  ? want_[leaf].measure(trial_.got.values[leaf].real, noise, coarsest_)
                                  : Overall();
      if (is_tight && overall.excess > 1) failures.push_back(describe(leaf, overall, label));
      informs = informs || (!comparison.swamped &&
                            (want.leeway.empty() || std::ranges::count(want.leeway, Leeway::none) > 0));
      if (!failures.empty()) return failed(leaf, std::move(failures), overall);
    }
    return {.verdict = {.unchecked = informs ? "" : "kinks or rounding noise swamp the gradients"}};
  }

  [[nodiscard]] Failure describe(std::size_t leaf, const Overall& overall, const std::string& label) const {
    const Array& want = want_[leaf].output.value;
    Shape sizes = want.sizes;
    if (parts_of(want) == 2) sizes.push_back(2);
    const Shape place = coordinates(sizes, static_cast<int64_t>(overall.worst));
    const double units = overall.excess * rmse_limit;
    return {
        .check = Check::rmse,
        .message =
            text("{}the RMSE is {:.3g} ({:.3g} noise units, limit {})\nworst {}: got {:.5g}, want {:.5g}",
                 label, overall.rmse, units, rmse_limit, bracketed(place),
                 trial_.got.values[leaf].real[overall.worst], want.real[overall.worst]),
        .error = units,
        .witness = Witness{
            .index = place, .want = text("{}", want.real[overall.worst]), .tolerance = overall.tolerance}};
  }

  [[nodiscard]] Finding failed(std::size_t leaf, std::vector<Failure> failures,
                               const Overall& overall) const {
    Finding finding{.leaf = leaf, .is_broad = overall.breadth >= 16};
    for (const Failure& failure : failures) {
      const bool is_overall = failure.check == Check::rmse;
      // A NaN has no error value and counts as infinitely wrong, since further draws cannot explain it.
      const double excess = failure.error.value_or(HUGE_VAL) / (is_overall ? rmse_limit : element_limit);
      finding.excess = std::max(finding.excess, excess);
      if (is_overall) finding.overall_excess = std::max(finding.overall_excess, excess);
    }
    finding.is_erratic = want_[leaf].is_erratic && is_half(coarsest_);
    finding.is_certain = finding.overall_excess > 1.1 && finding.is_broad && want_[leaf].is_well_measured;
    Failure& failure = finding.verdict.failure.emplace(std::move(failures[0]));
    failure.check = Check::gradient;
    if (failure.witness) failure.witness->argument = trial_.leaves[leaf];
    return finding;
  }

  /// Whether each element of the result depends on one element of each argument, in the same place.
  [[nodiscard]] bool is_pointwise() const {
    if (subject_.composition)
      return !subject_.info.accuracy.reduces || subject_.info.accuracy.reduces(args_) == 1;
    const Operator* op =
        subject_.likeness ? find_operator(subject_.likeness->model_schema().name) : subject_.op;
    return op->pointwise || (!op->is_aten && !subject_.info.accuracy.reduces);
  }

  /// The length of the sum behind each gradient element, which adds up every use of the argument.
  [[nodiscard]] int64_t terms(const Array& leaf) const {
    const Accuracy& accuracy = subject_.info.accuracy;
    int64_t count =
        accuracy.reduces && !is_pointwise_ ? std::max(accuracy.reduces(args_), longest_dimension(args_)) : 1;
    for (const Args::Value& seed : trial_.incoming) {
      if (!seed.is_none())
        count = std::max(count, seed.as<Array>()->numel() / std::max<int64_t>(leaf.numel(), 1));
    }
    return count;
  }

  [[nodiscard]] double intermediate_roundoff() const {
    const Trial& forward = trial_.forward;
    if (subject_.info.accuracy.matrix_product) {
      if (coarsest_ == DType::float32 && forward.allows(Allowance::tf32))
        return 2 * unit_roundoff(DType::float16);
      if (forward.allows(Allowance::reduced_precision_reductions)) return 4 * unit_roundoff(coarsest_);
    }
    return std::max(unit_roundoff(coarsest_), may_use_fast_math(forward) ? fast_math_roundoff : 0);
  }

  const GradientTrial& trial_;
  const Subject& subject_;
  const Args& args_;
  const Twin& twin_;
  bool is_user_op_;  ///< It is a user's op, whose backward pass may take other steps than the reference's.
  DType coarsest_;
  DType drawn_dtype_;
  bool is_pointwise_;
  Draws draws_;
  std::vector<ExpectedGradient> want_;
  bool has_kink_ = false;
  bool has_mask_ = false;
};

/// Tries exact sines, and then the approximate ones of a GPU.
GradientVerdict judge_either_way(const GradientTrial& trial, const Twin& twin, DrawCache& cache) {
  Judge plain(trial, twin, cache, /*approximates_sines=*/false);
  GradientVerdict verdict = plain.judge();
  if (!verdict.failure || !plain.has_sine() || !may_approximate(trial.forward)) return verdict;
  verdict = Judge(trial, twin, cache, /*approximates_sines=*/true).judge();
  verdict.approximates_sines = true;
  return verdict;
}

}  // namespace

DType coarsest_dtype(const std::vector<Array>& gradients, const Incoming& incoming) {
  DType coarsest = DType::float64;
  const auto count = [&](DType dtype) {
    if (facts(dtype).precision < facts(coarsest).precision)
      coarsest = is_complex(dtype) ? DType::float32 : dtype;
  };
  for (const Array& gradient : gradients) count(gradient.dtype);
  for (const Args::Value& seed : incoming) {
    if (!seed.is_none()) count(seed.as<Array>()->dtype);
  }
  return coarsest;
}

GradientVerdict judge_gradients(const GradientTrial& trial, const Twin& twin, DrawCache& cache,
                                const Findings& seen) {
  GradientVerdict verdict = judge_either_way(trial, twin, cache);
  if (!verdict.failure) return verdict;
  verdict.failure->allowed_by = missing_setting(trial.forward, seen, [&](const Trial& forward) {
    const GradientTrial other{forward, trial.results, trial.leaves, trial.incoming, trial.got, trial.want};
    return !judge_either_way(other, twin, cache).failure;
  });
  return verdict;
}

}  // namespace crossref::harness
