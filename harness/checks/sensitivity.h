// Measures sensitivity: how far each element of the reference moves when the inputs move by a rounding error.
// A draw is one evaluation on randomly perturbed inputs.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::harness {

struct Draw {
  int number = 0;
  double step = 0;  ///< The relative size of the perturbation.
};

/// The arguments with each floating element moved by Gaussian noise.
Args perturbed(Args args, const Draw& draw);

/// The draw that evaluate_draw() is running, if any. A reference with several steps uses it to perturb those
/// too.
std::optional<Draw> current_draw();

/// Evaluates the formula on perturbed arguments. Returns no outputs if the formula rejects them, as it may at
/// the edge of its domain.
Outputs evaluate_draw(const Formula& formula, const Args& args, const Draw& draw);

class Sensitivity {
 public:
  static constexpr int draws = 8;

  /// `base` must equal `formula(args)`. All three arguments must outlive this object.
  Sensitivity(const Formula& formula, const Args& args, const Outputs& base);

  /// A cheap estimate from one evaluation, which shows whether full draws can help. It mistakes a jump for a
  /// slope.
  [[nodiscard]] std::vector<double> estimate_slopes(std::size_t output);

  /// Makes draws until there are `count`.
  void draw_until(int count);

  /// The RMS change of each element of the output, divided by the relative step. Call draw_until() first.
  /// Draws not yet made count as zero change, so the result only grows, and a case that passes early would
  /// pass later too.
  [[nodiscard]] std::vector<double> of(std::size_t output) const;

 private:
  const Formula& formula_;
  const Args& args_;
  const Outputs& base_;
  double step_ = 0x1p-40;
  int done_ = 0;
  std::optional<Outputs> glanced_;
  std::vector<std::vector<long double>> squares_;
  std::vector<std::vector<uint8_t>> discarded_;
};

}  // namespace crossref::harness
