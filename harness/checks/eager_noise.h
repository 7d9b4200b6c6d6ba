// How far each element of a reference moves when its steps are rounded as eager PyTorch rounds them.
#pragma once

#include <functional>
#include <vector>

#include "harness/checks/accuracy.h"
#include "harness/checks/stepwise.h"
#include "opinfo/like.h"

namespace crossref::harness {

/// Evaluates the reference with its steps rounded. It throws whatever the reference throws.
using RoundedReference = std::function<Outputs(const Rounding&)>;

/// Rounds each ATen op that a user's reference calls. Both arguments must outlive the result.
RoundedReference rounded_steps(const Stepwise& reference, const Args& args);

/// Rounds the hidden steps of the registry op that a kernel is said to be like. Returns null unless that is a
/// fused op. Both arguments must outlive the result.
RoundedReference rounded_model(const Likeness& likeness, const Args& args);

/// Estimates the noise of a result whose steps are unknown. It assumes a few roundings, of terms as large as
/// the elements in the same row.
StepNoise guessed_noise(const Array& want, DType dtype);

class EagerNoise {
 public:
  static constexpr int draws = 32;

  /// `base` is the reference's result without any rounding. It must outlive this object.
  EagerNoise(RoundedReference reference, Rounding rounding, const Outputs& base);

  /// Evaluates the reference until there are `count` draws. The first draw rounds to nearest, as eager
  /// PyTorch does, and the others add random errors.
  void draw_until(int count);

  [[nodiscard]] const StepNoise& of(std::size_t output) const { return noise_[output]; }

 private:
  RoundedReference reference_;
  Rounding rounding_;
  const Outputs& base_;
  std::vector<StepNoise> noise_;
};

}  // namespace crossref::harness
