// Measures sensitivity: how far each element of the reference moves when the inputs move by a rounding error.
// A draw is one evaluation on randomly perturbed inputs.
#pragma once

#include <string_view>
#include <vector>

#include "reference/formula.h"

namespace crossref::harness {

struct Draw {
  int number = 0;
  double step = 0;                  ///< The relative size of the perturbation.
  bool approximates_sines = false;  ///< Each sine also moves by `sine_error_size` steps.
  bool ends_at_product = false;     ///< No result moves from the first matrix product on.
};

/// A GPU's approximate sine has an absolute error, like the rounding error of a float32 of this size.
inline constexpr double sine_error_size = 2;

/// Whether the op is a sine or a tangent. No other function with an approximate instruction needs an
/// allowance: where the bound is absolute, as for a cosine or a logarithm, the result or its sensitivity is
/// about 1.
bool is_sine(std::string_view op);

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

  /// `base` must equal `formula(args)`. All three arguments must outlive this object. The draws are like
  /// `kind`, but for their numbers and steps.
  Sensitivity(const Formula& formula, const Args& args, const Outputs& base, const Draw& kind = {});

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
  [[nodiscard]] Outputs evaluate(int number, double step) const;

  const Formula& formula_;
  const Args& args_;
  const Outputs& base_;
  double step_ = 0x1p-40;
  Draw kind_;
  int done_ = 0;
  std::optional<Outputs> glanced_;
  std::vector<std::vector<long double>> squares_;
  std::vector<std::vector<uint8_t>> discarded_;
};

}  // namespace crossref::harness
