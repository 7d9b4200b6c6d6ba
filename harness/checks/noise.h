// The units of rounding noise in which errors are measured, and the limits in those units.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "reports/results/findings.h"

namespace crossref::harness {

inline constexpr double rmse_limit = 3;
inline constexpr double element_limit = 8;
inline constexpr int64_t min_elements_for_rmse = 16;

/// How far each element moves over several draws when the reference's steps are rounded.
struct StepNoise {
  std::vector<double> rms;
  std::vector<double> peak;
};

struct Noise {
  bool exact = false;
  bool pointwise = true;
  int64_t terms = 1;                    ///< The reduction length.
  double intermediate = 0;              ///< The unit roundoff of intermediates that the op may round, or 0.
  std::span<const double> sensitivity;  ///< Empty, or one for each element.
  std::span<const double> margins;      ///< Empty, or for each element an amount that is added to its unit.
  /// Empty, or for each element its unit on tensor cores, which joins the other in quadrature.
  std::span<const double> truncation;
  const StepNoise* steps = nullptr;  ///< If set, the eager rule applies, with this noise.
  /// The dtype whose rounding is allowed, if it is coarser than the output's.
  std::optional<DType> precision;
  /// The fraction of the median unit that is added to each unit, unless the op is pointwise.
  double median_share = 1;
  double doubt = 0;                 ///< The factor by which the draws so far may underestimate the noise.
  bool counts_cancellation = true;  ///< Whether Output::cancels adds to the sensitivity.
  bool explains = true;             ///< If false, failures have no message, which is cheaper.
};

struct Comparison {
  Findings findings;  ///< The outcomes of `rmse`, `element` and `nonfinite`.
  std::optional<double> rmse;
  std::optional<double> worst;  ///< The largest error of an element, in noise units.
  bool swamped = false;         ///< The noise is so large that zeros would pass in place of the reference.
  bool hopeless = false;        ///< The error is too large for further draws to explain, given Noise::doubt.
};

/// Half the distance from 1 to the next number of the type. For float64 it is 2^-51, as the reference rounds
/// too.
double unit_roundoff(DType dtype);

/// The unit roundoff of the dtype in which kernels accumulate, which is float32 for every narrower dtype.
double accumulator_roundoff(DType dtype);

/// The magnitude below which a kernel may flush a result to zero.
double noise_floor(DType dtype);

/// Whether a value is finite and at least half as large as the largest float16.
bool nears_float16_overflow(double value);

/// The coefficients from which an element's noise unit is computed.
struct NoiseScale {
  double output = 0;  ///< The rounding of the result for the `rmse` check, relative to the element's size.
  /// The rounding of the result for the `element` check, relative to the element's size.
  double element = 0;
  /// The rounding of the accumulator, relative to the element's size plus its sensitivity.
  double growth = 0;
  double floor = 0;
};

NoiseScale noise_scale(DType dtype, int64_t terms);

}  // namespace crossref::harness
