// The mean and variance of some values, for the formulas of the variance and of the normalizations.
#pragma once

#include <cmath>

#include "reference/eigen.h"

namespace crossref::reference {

struct Moments {
  double mean = 0;
  double squares = 0;  ///< The sum of the squared distances from the mean.
  /// Whether the values include an infinity but no NaN. A running mean then becomes NaN where a sum stays
  /// infinite, and a variance that is merged from parts stays infinite where two passes give NaN. All of
  /// these are correct.
  bool infinite = false;
};

template <class Expression>
Moments moments(const Eigen::ArrayBase<Expression>& values) {
  const auto wide = values.template cast<long double>();
  const long double mean = wide.sum() / values.size();
  return {.mean = static_cast<double>(mean),
          .squares = static_cast<double>((wide - mean).square().sum()),
          .infinite = !std::isfinite(mean) && values.size() > 0 && !values.isNaN().any()};
}

}  // namespace crossref::reference
