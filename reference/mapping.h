// What the formulas of reference/unary.h share.
#pragma once

#include <complex>
#include <functional>

#include "reference/formula.h"

namespace crossref::reference {

/// Its range holds the square of any double, so the textbook formulas do not overflow.
using WideComplex = std::complex<long double>;

/// Applies `function` to each element of a real array. Integers are converted to float32 first.
Output mapped(const Array& x, const std::function<double(double)>& function);

/// Applies `function` to each element of a complex array.
Output mapped_complex(const Array& x, WideComplex (*function)(WideComplex));

// These return `self`, or throw Invalid if its dtype is of the wrong kind.
const Array& floating_self(const Args& args);
const Array& real_self(const Args& args);
const Array& numeric_self(const Args& args);  ///< Real, and not bool.

double logistic(double x);
WideComplex complex_logistic(WideComplex z);

/// Records in `y` the cancellation in 1 + exp(-z) near a pole. `y` must be a multiple of logistic(z).
void allow_near_logistic_poles(const Array& z, Output& y);

}  // namespace crossref::reference
