// One leaf's true gradient, and what is known of its noise.
#pragma once

#include <vector>

#include "harness/checks/accuracy.h"

namespace crossref::harness {

/// The number of doubles in one element.
inline std::size_t parts_of(const Array& array) { return is_complex(array.dtype) ? 2 : 1; }

/// The errors of a whole gradient.
struct Overall {
  double rmse = 0;
  double excess = 0;   ///< The RMSE divided by its limit for a half type.
  double breadth = 0;  ///< The effective number of elements that contribute to the RMSE.
  std::size_t worst = 0;
  double tolerance = 0;  ///< The error limit of the element `worst`.
};

/// Every noise figure here is a multiple of the unit roundoff.
struct ExpectedGradient {
  explicit ExpectedGradient(const Array& gradient);

  Output output;
  std::vector<double> least_noise;  ///< Empty, or each element's noise before the draws add to it.
  std::vector<double> squares;  ///< The sum of each element's squared changes. Empty before the first draw.
  std::vector<double> last_change;  ///< Each element's change in the last draw.
  std::vector<double> eager_noise;  ///< Empty, or the noise that represents the errors of eager PyTorch.
  /// The last two draws are uncorrelated and of similar size, so each sums many errors and estimates the RMS
  /// well.
  bool is_well_measured = false;
  /// A draw has changed the gradient by half its size, so the next may change it by far more.
  bool is_erratic = false;

  [[nodiscard]] bool is_open(std::size_t part) const {
    return !output.leeway.empty() && output.leeway[part / parts_of(output.value)] == Leeway::any;
  }
  void leave_open(std::size_t part) {
    output.allow(static_cast<int64_t>(part / parts_of(output.value)), Leeway::any);
  }
  /// Accepts overflow in elements near the float16 maximum, whose terms or partial sums may exceed it.
  void allow_overflow();
  /// Sets a noise floor for elements that are negligible next to the rest. In a half type, rounding a large
  /// score can make its exponential a thousand times larger, which few draws reveal and which is harmless
  /// there.
  void set_noise_floor();

  /// `draw` is the gradient as computed with intermediate errors of relative size `roundoff`.
  void add_draw(const std::vector<double>& draw, double roundoff);
  /// Widens each element's noise to its error in `eager`, or to the RMS of those errors, divided by `unit`.
  void add_eager_noise(const std::vector<double>& eager, double unit);
  /// The noise of each element after this many draws. Empty if nothing is known.
  [[nodiscard]] std::vector<double> sensitivity(int draws) const;

  /// The RMSE of `values` against the true gradient. If `values` is empty, it is the true gradient's RMS.
  [[nodiscard]] double rmse(const std::vector<double>& values) const;
  /// Whether the RMSE of `values` is at most this fraction of the true RMS, or so small that float32 may lose
  /// it.
  [[nodiscard]] bool is_within(const std::vector<double>& values, double share) const;
  /// Measures the RMSE against a tighter limit. The accuracy rule allows for the worst error of any one
  /// element, which is several percent in a half type, but over an entire gradient rounding errors average
  /// far less.
  [[nodiscard]] Overall measure(const std::vector<double>& got, const Noise& noise, DType dtype) const;
};

}  // namespace crossref::harness
