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
inline constexpr int64_t least_for_rmse = 16;

/// How far each element moves when the reference's steps are rounded, over some draws.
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
  const StepNoise* steps = nullptr;     ///< If set, the rule is that of eager PyTorch.
  std::optional<DType> precision;       ///< That of the output's rounding, if its own dtype is finer.
  double median_share = 1;              ///< How much of the median unit counts, unless it is pointwise.
  double doubt = 0;                     ///< By what factor the draws so far may understate the noise.
  bool counts_cancellation = true;      ///< Whether Output::cancels adds to the sensitivity.
  bool explains = true;                 ///< If not, failures name only their checks, which is cheaper.
};

struct Comparison {
  Findings findings;  ///< On `rmse`, `element` and `nonfinite`.
  std::optional<double> rmse;
  std::optional<double> worst;  ///< The largest error of an element, in noise units.
  bool swamped = false;         ///< The noise is so large that zeros would pass in place of the reference.
  bool hopeless = false;        ///< It fails by more than Noise::doubt leaves room for.
};

/// Half the distance from 1 to the next number of the type. For float64 it is 2^-51, as the reference rounds
/// too.
double unit_roundoff(DType dtype);

/// That of the type in which kernels accumulate: float32 for every narrower one.
double accumulator_roundoff(DType dtype);

/// Below this, kernels may flush to zero.
double noise_floor(DType dtype);

/// Whether a value is finite and at least half as large as the largest float16.
bool nears_float16_overflow(double value);

/// What an element's unit is made of.
struct NoiseScale {
  double output = 0;   ///< Times its size: the rounding of the result, for `rmse`.
  double element = 0;  ///< The same for `element`.
  double growth = 0;   ///< Times its size and its sensitivity: the rounding of the accumulator.
  double floor = 0;
};

NoiseScale noise_scale(DType dtype, int64_t terms);

}  // namespace crossref::harness
