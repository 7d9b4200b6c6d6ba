// The accuracy rule of docs/checks.md: an output's error, in units of the rounding noise of that very case.
// It knows no op.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "reference/formula.h"
#include "reports/findings.h"

namespace crossref {

inline constexpr double rmse_limit = 3;
inline constexpr double element_limit = 8;
inline constexpr int64_t least_for_rmse = 16;

struct Noise {
  bool exact = false;
  bool pointwise = true;
  int64_t terms = 1;                    ///< The reduction length.
  double intermediate = 0;              ///< The unit roundoff of intermediates that the op may round, or 0.
  std::span<const double> sensitivity;  ///< Empty, or one for each element.
};

struct Comparison {
  Findings findings;  ///< On `rmse`, `element` and `nonfinite`.
  std::optional<double> rmse;
  std::optional<double> worst;  ///< The largest error of an element, in noise units.
  bool swamped = false;         ///< The noise is so large that zeros would pass in place of the reference.
};

/// Half the distance from 1 to the next number of the type. For float64 it is 2^-51, as the reference rounds
/// too.
double unit_roundoff(DType dtype);

/// That of the type in which kernels accumulate: float32 for every narrower one.
double accumulator_roundoff(DType dtype);

/// What an element's unit is made of.
struct NoiseScale {
  double output = 0;   ///< Times its size: the rounding of the result, for `rmse`.
  double element = 0;  ///< The same for `element`.
  double growth = 0;   ///< Times its size and its sensitivity: the rounding of the accumulator.
  double floor = 0;
};

NoiseScale noise_scale(DType dtype, int64_t terms);

/// `got` has the sizes and the category of `want`. Each message starts with `label`.
Comparison compare(const Array& got, const Output& want, const Noise& noise, const std::string& label = "");

/// "4 of 4100 elements are " and `how`, and then ", all in [:, 1024]" if they lie together. `wrong` is not
/// empty.
std::string describe_places(const Shape& sizes, const std::vector<int64_t>& wrong, std::string_view how);

}  // namespace crossref
