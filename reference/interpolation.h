// Interpolation filters and helpers that the upsampling and grid_sample formulas share.
#pragma once

#include <algorithm>
#include <cmath>

#include "reference/formula.h"

namespace crossref::reference {

inline double triangle_filter(double distance) { return std::max(1 - std::abs(distance), 0.0); }

/// Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`.
inline double cubic_filter(double distance, double a) {
  const double x = std::abs(distance);
  if (x >= 2) return 0;
  return x <= 1 ? (x - 1) * ((a + 2) * x * x - x - 1) : a * (x - 1) * (x - 2) * (x - 2);
}

/// The relative error that rounding may cause in a coordinate, in a correct kernel for this dtype.
inline double coordinate_slack(DType dtype) { return dtype == DType::float64 ? 0x1p-50 : 0x1p-21; }

/// Allows non-finite results wherever the filter covers a NaN or an infinity, which shows as a non-finite
/// `cancels`. Correct kernels may multiply it by a weight of zero, or at an edge by weights of both signs,
/// and get NaN.
inline void allow_nonfinite_under_filter(Output& output) {
  for (int64_t i = 0; i < std::ssize(output.cancels); ++i) {
    const bool is_free = !output.leeway.empty() && output.leeway[i] == Leeway::any;
    if (!std::isfinite(output.cancels[i]) && !is_free) output.allow(i, Leeway::nonfinite);
  }
}

/// For a Tolerance: `other` is an equally acceptable result. Copies each of its elements into `want` if that
/// is nearer to `got`.
inline void take_nearer(const Array& got, const Output& other, Output& want) {
  const auto gap = [&](const Output& output, int64_t i) {
    const double value = output.value.at(i);
    if (value == got.at(i) || (std::isnan(value) && std::isnan(got.at(i)))) return 0.0;
    return std::isnan(value - got.at(i)) ? HUGE_VAL : std::abs(value - got.at(i));
  };
  for (int64_t i = 0; i < got.numel(); ++i) {
    if (gap(other, i) >= gap(want, i)) continue;
    if (is_whole(got.dtype)) {
      want.value.whole[i] = other.value.whole[i];
    } else {
      want.value.real[i] = other.value.real[i];
    }
    if (!want.cancels.empty()) want.cancels[i] = other.cancels[i];
  }
}

}  // namespace crossref::reference
