// One leaf's true gradient, and what is known of its noise.
#pragma once

#include <vector>

#include "harness/checks/accuracy.h"

namespace crossref::harness {

/// How many numbers an element has.
inline std::size_t parts_of(const Array& array) { return is_complex(array.dtype) ? 2 : 1; }

/// The errors of a whole gradient.
struct Overall {
  double rmse = 0;
  double excess = 0;   ///< The RMSE over its limit in a half type.
  double breadth = 0;  ///< How many of the errors count, in effect.
  std::size_t worst = 0;
  double tolerance = 0;  ///< Of that element.
};

/// Noise is in units of the roundoff.
struct Wanted {
  explicit Wanted(const Array& gradient);

  Output output;
  std::vector<double> least_noise;  ///< Empty, or what each element has whatever the draws show.
  std::vector<double> squares;      ///< Of each element's changes in the draws. Empty before the first.
  std::vector<double> last_change;  ///< In the last draw.
  std::vector<double> eager_noise;  ///< Empty, or what stands for the errors of eager PyTorch.
  /// The last two draws are as large and unrelated, so many errors add up in each, and they measure the RMS
  /// well.
  bool is_well_measured = false;
  /// Some draw has changed it by half its size, so the next may change it by far more.
  bool is_erratic = false;

  [[nodiscard]] bool is_open(std::size_t part) const {
    return !output.leeway.empty() && output.leeway[part / parts_of(output.value)] == Leeway::any;
  }
  void leave_open(std::size_t part) {
    output.allow(static_cast<int64_t>(part / parts_of(output.value)), Leeway::any);
  }
  /// A sum that comes close to the end of float16's range may have terms or partial sums beyond it.
  void allow_overflow();
  /// In a half type, a large score's rounding can make its exponential a thousand times as large, which few
  /// draws show. That does no harm in an element that is negligible beside the rest.
  void neglect_the_least();

  /// `draw` is the gradient with errors of the size of `roundoff` on the way.
  void add_draw(const std::vector<double>& draw, double roundoff);
  /// Each error in `eager` counts as one noise unit, of the size `unit`, and so does their RMS.
  void add_eager_noise(const std::vector<double>& eager, double unit);
  /// Of each element. Empty if nothing is known.
  [[nodiscard]] std::vector<double> sensitivity(int draws) const;

  /// Against the true gradient. With no values, it is the RMS of that.
  [[nodiscard]] double rmse(const std::vector<double>& values) const;
  /// Whether their RMSE is at most this share of the true RMS, or so small that float32 may lose it on the
  /// way.
  [[nodiscard]] bool is_within(const std::vector<double>& values, double share) const;
  /// The accuracy rule allows for the worst that any one element may meet, which in a half type is several
  /// percent. Over a whole gradient, rounding errors stay far below that, and below those of the draws.
  [[nodiscard]] Overall measure(const std::vector<double>& got, const Noise& noise, DType dtype) const;
};

}  // namespace crossref::harness
