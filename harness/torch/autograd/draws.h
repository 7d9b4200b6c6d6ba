// Estimates the noise of gradients. Each draw recomputes the reference gradients with the rounding errors
// that a correct, unfused implementation might make in a narrower dtype.
#pragma once

#include <memory>
#include <set>

#include "harness/checks/gradient/gradients.h"

namespace crossref::harness {

/// State that is expensive to set up, and so is kept from case to case.
struct DrawCache {
  std::shared_ptr<const void> interception;
};

/// Perturbs and rounds the inputs, and the result of every op in the forward and backward passes.
class Draws {
 public:
  /// `is_user_op` marks a user's kernel, which may take other steps than the reference. All reference
  /// arguments must outlive this object.
  Draws(const Twin& twin, const Args& args, const Incoming& incoming, DType dtype, bool is_user_op,
        DrawCache& cache)
      : twin_(twin),
        args_(args),
        incoming_(incoming),
        dtype_(dtype),
        is_user_op_(is_user_op),
        cache_(cache) {}

  /// Draws 2n and 2n + 1 perturb in opposite directions. Returns nullopt if the reference raises.
  std::optional<Gradients> operator()(int number);

  /// Whether the draws so far have called only ops that have no kinks or jumps.
  [[nodiscard]] bool is_smooth() const { return is_smooth_; }

  /// Whether the draws so far have called an op that is_sine() names.
  [[nodiscard]] bool has_sine() const { return has_sine_; }
  /// Gives each later sine the absolute error of a GPU's approximate one.
  void approximate_sines() { approximates_sines_ = true; }

 private:
  class NoiseInjector;

  const Twin& twin_;
  const Args& args_;
  const Incoming& incoming_;
  DType dtype_;
  bool is_user_op_;
  DrawCache& cache_;
  bool is_smooth_ = true;
  bool has_sine_ = false, approximates_sines_ = false;
  std::set<const OpInfo*> plain_ops_;  ///< The ops that were found to have no cancellation.
};

}  // namespace crossref::harness
