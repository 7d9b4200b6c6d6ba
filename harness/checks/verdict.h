// Judges the values of a call's outputs: first by the plain accuracy rule and then, while they fail, with
// each allowance in turn.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "harness/checks/accuracy.h"
#include "harness/checks/eager_noise.h"
#include "harness/checks/order.h"
#include "harness/checks/trial.h"

namespace crossref::harness {

struct Verdict {
  Findings findings;  ///< On `rmse`, `element` and `nonfinite`.
  std::optional<double> rmse;
  std::optional<double> worst;
  bool swamped = false;
  bool beyond_noise = false;  ///< A floating output that need not be exact is wrong.
  bool hopeless = false;      ///< One is wrong by more than further draws could explain.
  bool out_of_range = false;  ///< The sample is too large for the reference itself in this dtype.
  bool eager_only = false;    ///< As in Result.
  Undecided undecided;

  [[nodiscard]] bool passed() const { return findings.failures.empty(); }
};

/// Whether the kernel may give float32 for this result of a half type, as a loss does.
bool may_be_float32(const Trial& trial, const Output& want);

/// Judges one trial, once.
class ValueJudge {
 public:
  /// `got` has an entry for each of `trial.want`, which is null if that output cannot be compared.
  ValueJudge(const Trial& trial, const std::vector<const Array*>& got);

  Verdict judge();

 private:
  /// What the op may round on its way to the result.
  struct Intermediate {
    double roundoff = 0;
    Allowance allowance = Allowance::rounded_intermediate;
  };

  struct Effort {
    double doubt = 0;
    bool explains = false;
    bool without_cancellation = false;
    bool without_intermediate = false;
  };

  static bool have_same_sizes(const Outputs& some, const Outputs& others);

  /// By what factor this many draws may understate the noise of many elements.
  static double doubt_after(int draws) { return 1 + 3.0 / draws; }

  [[nodiscard]] Undecided undecided() const;

  /// Tries the allowances from the cheapest to the most expensive. Most stay in force for those that follow.
  bool passes_with_any_allowance();

  /// Two allowances widen the noise unit from the start. A case has used one if it would fail without it.
  void note_wider_units();

  /// Lets `rule` change the expected outputs. If it does, the allowance has been applied.
  void apply(Allowance allowance, Outputs& want, const std::function<void(Outputs&)>& rule);

  [[nodiscard]] const Outputs& want() const;

  Outputs& own_want();

  [[nodiscard]] Formula formula() const;

  bool passes(double doubt = 0);

  /// Without any sensitivity, the worst element would be one that cancels, with a limit that no kernel meets.
  Verdict explained();

  [[nodiscard]] bool has_rules() const;

  /// Lets the op's rules take the kernel's answer wherever that is acceptable too.
  Outputs settled(Outputs want);

  void settle();

  bool passes_with_tolerances();

  bool follow_choices(const std::optional<Rounding>& rounding);

  bool passes_nonfinite();

  /// Sensitivity only widens the unit, and costs two references a draw, so it is measured only as needed. A
  /// registry op gets every draw, so that the errors which tables cap do not depend on when drawing stops. So
  /// does a small case of a formula, where they cost next to nothing.
  bool passes_with_sensitivity();

  /// Where the reference quantises on its way, a value on a boundary may go either way. What that does to
  /// each element joins its sensitivity.
  bool passes_at_boundaries();

  bool passes_with_rounded_scalars();

  [[nodiscard]] bool is_exact() const;

  [[nodiscard]] bool is_widened(std::size_t i) const;

  [[nodiscard]] int64_t terms_of(std::size_t i) const;

  [[nodiscard]] Intermediate rounded_intermediate() const;

  /// A composition that turns out to be pointwise gets only float32's part of the median.
  [[nodiscard]] double median_share(DType dtype) const;

  [[nodiscard]] Comparison compare_one(const Outputs& outputs, std::size_t i, const Effort& effort) const;

  [[nodiscard]] Verdict compare_all(const Outputs& want) const;

  [[nodiscard]] Verdict compare_all(const Outputs& want, const Effort& effort) const;

  // The rule for kernels that are as accurate as eager PyTorch. It is in eager_rule.cpp.

  /// Nothing if eager PyTorch would round nothing to a half type, or the kernel is not held to it.
  [[nodiscard]] std::optional<Rounding> eager_rounding() const;

  bool passes_as_eager(Rounding rounding);

  /// On AVX-512, eager PyTorch's bfloat16 convolution carries a NaN into windows that do not hold it.
  bool passes_with_wider_windows(DType dtype);

  /// Those steps give other values, which take the place of the reference's.
  bool passes_with_gelu_in_steps(const RoundedReference& reference, Rounding rounding);

  bool passes_with_guess();

  /// For the results that a step's rounding moves by a whole unit or not at all.
  bool passes_with_crossings(const RoundedReference& reference, Rounding rounding);

  bool passes_with_draws(const RoundedReference& reference, const Rounding& rounding);

  /// Whether a sample's made-up values are too large for the float16 steps of the reference itself.
  [[nodiscard]] bool is_out_of_range() const;

  [[nodiscard]] bool has_values(ValuesTag kind) const;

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
  bool tolerates_ = false;  ///< The op's tolerances apply, since the case has failed without them.
  std::vector<Allowance> applied_;
  Verdict verdict_;
};

}  // namespace crossref::harness
