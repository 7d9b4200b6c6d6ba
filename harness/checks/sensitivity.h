// How far each element of the reference moves when the inputs move by a rounding error.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::harness {

struct Draw {
  int number = 0;
  double step = 0;  ///< The relative size of its noise.
};

/// The arguments with each floating element moved by Gaussian noise.
Args perturbed(Args args, const Draw& draw);

/// The draw for which a formula is being called, if it is. One that is made of steps can move those too.
std::optional<Draw> current_draw();

/// The formula on moved arguments, during that draw. Nothing if it refuses them, as it may at the edge of its
/// domain.
Outputs evaluate_draw(const Formula& formula, const Args& args, const Draw& draw);

class Sensitivity {
 public:
  static constexpr int draws = 8;

  /// `base` is `formula(args)`. All three must outlive this.
  Sensitivity(const Formula& formula, const Args& args, const Outputs& base);

  /// Half of the first draw, which takes a jump for a slope. It tells cheaply whether drawing can help.
  [[nodiscard]] std::vector<double> glance(std::size_t output);

  /// Makes draws until there are `count`.
  void draw_until(int count);

  /// After a draw: for each element of that output, the RMS change over the relative step. Draws that are
  /// still to come count as no change, so this only grows, and what passes with some draws passes with all.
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
