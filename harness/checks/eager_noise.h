// How far each element of a reference moves when its steps are rounded as eager PyTorch rounds them.
#pragma once

#include <functional>
#include <vector>

#include "harness/checks/accuracy.h"
#include "harness/checks/stepwise.h"
#include "opinfo/like.h"

namespace crossref::harness {

/// The reference with its steps rounded. It throws what the reference throws.
using RoundedReference = std::function<Outputs(const Rounding&)>;

/// For a reference whose steps can be seen. Both arguments must outlive the result, as they must below.
RoundedReference rounded_steps(const Stepwise& reference, const Args& args);

/// For the formula of a registry op. Null unless that is a fused op.
RoundedReference rounded_model(const Likeness& likeness, const Args& args);

/// For a result of unknown making: the noise of a few steps, on terms as large as those of its row.
StepNoise guessed_noise(const Array& want, DType dtype);

class EagerNoise {
 public:
  static constexpr int draws = 32;

  /// `base` is what the reference gives with nothing rounded. It must outlive this.
  EagerNoise(RoundedReference reference, Rounding rounding, const Outputs& base);

  /// Makes draws until there are `count`. The first rounds to the nearest, and so is what eager PyTorch
  /// gives.
  void draw_until(int count);

  [[nodiscard]] const StepNoise& of(std::size_t output) const { return noise_[output]; }

 private:
  RoundedReference reference_;
  Rounding rounding_;
  const Outputs& base_;
  std::vector<StepNoise> noise_;
};

}  // namespace crossref::harness
