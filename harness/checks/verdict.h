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
  Findings findings;  ///< The outcomes of `rmse`, `element` and `nonfinite`.
  std::optional<double> rmse;
  std::optional<double> worst;
  bool swamped = false;
  /// A floating output is outside its noise limit, so a wider limit might pass it.
  bool beyond_noise = false;
  bool hopeless = false;      ///< An output is wrong by more than further draws could explain.
  bool out_of_range = false;  ///< The sample's values overflow the reference itself in this dtype.
  bool eager_only = false;    ///< See Result::eager_only.
  Undecided undecided;

  [[nodiscard]] bool passed() const { return findings.failures.empty(); }
};

/// Whether the kernel may return float32 where a half type is expected, as losses often do.
bool may_be_float32(const Trial& trial, const Output& want);

/// Whether the kernel is a user's on a GPU, in a dtype for which it may use the approximate instructions.
bool may_approximate(const Trial& trial);

/// Whether it is such a kernel or a tensor from a GPU, and the setting fast_math is on.
bool may_use_fast_math(const Trial& trial);

/// What `fast_math` adds to the noise unit, relative to an element's size and to its sensitivity. It is half
/// of the bound on `tanh.approx`, the coarsest of the approximate instructions.
inline constexpr double fast_math_roundoff = 0x1p-12;

/// For a kernel on a GPU that has failed, finds a setting that is off and under which it `passes`. Where the
/// kernel's PTX is known, only the settings for the instructions in `seen` are tried.
std::optional<Allowance> missing_setting(const Trial& trial, const Findings& seen,
                                         const std::function<bool(const Trial&)>& passes);

/// Judges one trial. Each object is used only once.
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
    bool without_truncation = false;
  };

  static bool have_same_sizes(const Outputs& some, const Outputs& others);

  /// The factor by which this many draws may underestimate the noise of many elements.
  static double doubt_after(int draws) { return 1 + 3.0 / draws; }

  [[nodiscard]] Undecided undecided() const;

  /// Tries the allowances from the cheapest to the most expensive. Most stay in force for those that follow.
  bool passes_with_any_allowance();

  /// Records the two allowances that widen the noise unit from the start, cancellation and rounded
  /// intermediates, if the case would fail without them.
  void note_wider_units();

  /// Lets `rule` change the expected outputs, and records the allowance if it does.
  void apply(Allowance allowance, Outputs& want, const std::function<void(Outputs&)>& rule);

  [[nodiscard]] const Outputs& want() const;

  Outputs& own_want();

  [[nodiscard]] Formula formula() const;

  bool passes(double doubt = 0);

  /// Compares again to produce the failure messages. It uses an estimated sensitivity if there is one, or
  /// else the worst element would be a cancelling one whose limit no kernel meets.
  Verdict explained();

  [[nodiscard]] bool has_rules() const;

  /// Returns `want` with the kernel's values wherever the op's rules accept those too.
  Outputs settled(Outputs want);

  void settle();

  bool passes_with_tolerances();

  bool follow_choices(const std::optional<Rounding>& rounding);

  bool passes_nonfinite();

  /// Sensitivity only widens the noise unit and costs two reference calls per draw, so it is measured lazily.
  /// A registry op never gives up early, so that the errors which tables cap are reproducible. Neither does a
  /// small case of a formula, where draws are cheap.
  bool passes_with_sensitivity();

  /// If the reference quantises an intermediate, a value on a rounding boundary may go either way. The effect
  /// of that on each element is added to its sensitivity.
  bool passes_at_boundaries();

  bool passes_with_rounded_scalars();

  [[nodiscard]] bool is_exact() const;

  [[nodiscard]] bool is_widened(std::size_t i) const;

  [[nodiscard]] int64_t terms_of(std::size_t i) const;

  [[nodiscard]] Intermediate rounded_intermediate() const;

  /// See Noise::median_share. A reference that turns out to be pointwise gets only the float32 part of the
  /// median.
  [[nodiscard]] double median_share(DType dtype) const;

  [[nodiscard]] Comparison compare_one(const Outputs& outputs, std::size_t i, const Effort& effort) const;

  [[nodiscard]] Verdict compare_all(const Outputs& want) const;

  [[nodiscard]] Verdict compare_all(const Outputs& want, const Effort& effort) const;

  // The following methods, in gpu_rules.cpp, allow for a GPU's arithmetic.

  void widen_margins(std::size_t output, const std::function<double(std::size_t element)>& by);

  bool passes_with_half_accumulation();

  /// Whether the call has a matrix product, or may have one that cannot be seen.
  [[nodiscard]] bool may_multiply() const;

  /// Sets `truncation_` from each matrix product of a stepwise reference, and returns whether one is in
  /// float8.
  bool measure_truncation_in_steps(bool accumulates_fast);

  /// The same for a formula, which counts as one product.
  bool measure_truncation(bool accumulates_fast);

  bool passes_on_tensor_cores();

  /// Records the allowance for tensor cores, if the case would fail without it.
  void note_truncation();

  /// Whether the reference's last sum is its only product. TF32 then affects just what precedes that step.
  [[nodiscard]] bool ends_in_one_product() const;

  bool passes_with_tf32();

  bool passes_with_fast_math();

  bool passes_with_flushed_inputs();

  bool passes_with_approximate_sines();

  // The following methods, in eager_rule.cpp, pass a kernel that is as accurate as eager PyTorch.

  /// Returns nullopt if eager PyTorch would round nothing to a half type, or the eager rule does not apply.
  [[nodiscard]] std::optional<Rounding> eager_rounding() const;

  bool passes_as_eager(Rounding rounding);

  /// On AVX-512, eager PyTorch's bfloat16 convolution spreads a NaN to windows that do not contain it.
  bool passes_with_wider_windows(DType dtype);

  /// Compares with GELU computed in separate rounded steps, in place of the reference's values.
  bool passes_with_gelu_in_steps(const RoundedReference& reference, Rounding rounding);

  bool passes_with_guess();

  /// Handles discrete results, which the rounding of a step changes by a full unit or not at all.
  bool passes_with_crossings(const RoundedReference& reference, Rounding rounding);

  bool passes_with_draws(const RoundedReference& reference, const Rounding& rounding);

  /// Whether a sample's generated values overflow the float16 steps of the reference itself.
  [[nodiscard]] bool is_out_of_range() const;

  [[nodiscard]] bool has_values(ValuesTag kind) const;

  const Trial& trial_;
  const OpInfo& info_;
  const Args& args_;
  const std::vector<const Array*>& got_;
  bool has_user_reference_;
  bool is_function_with_like_;
  std::optional<Stepwise> stepwise_;
  Composition composition_;
  std::vector<int64_t> terms_;

  const Outputs* base_;  ///< The unperturbed outputs that draws are measured against.
  std::optional<Ordered> ordered_;
  std::optional<Outputs> settled_;
  std::vector<std::vector<double>> slopes_;
  std::vector<std::vector<double>> margins_;     ///< See Noise::margins.
  std::vector<std::vector<double>> truncation_;  ///< See Noise::truncation.
  std::optional<Allowance> truncates_;           ///< The allowance that `truncation_` stands for.
  /// Rough estimates that replace `slopes_` if draws could not help.
  std::vector<std::vector<double>> rough_slopes_;
  std::optional<EagerNoise> eager_;
  std::vector<StepNoise> guesses_;
  std::vector<const StepNoise*> steps_;
  /// A float32 result in place of a half one needs only half precision.
  bool allows_half_precision_ = false;
  bool tolerates_ = false;  ///< The op's tolerances apply, since the case has failed without them.
  bool approximates_sines_ = false;
  bool uses_fast_math_ = false;
  std::vector<Allowance> applied_;
  Verdict verdict_;
};

}  // namespace crossref::harness
