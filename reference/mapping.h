// What the formulas of reference/unary.h share.
#pragma once

#include <complex>
#include <functional>

#include "reference/formula.h"

namespace crossref::reference {

/// Its range holds the square of any double, so the textbook formulas do not overflow.
using WideComplex = std::complex<long double>;

/// `function` of each element of a real array. Integers are converted to float32 first.
Output mapped(const Array& x, const std::function<double(double)>& function);

/// `function` of each element of a complex array.
Output mapped_complex(const Array& x, WideComplex (*function)(WideComplex));

// `self`, or Invalid.
const Array& floating_self(const Args& args);
const Array& real_self(const Args& args);
const Array& numeric_self(const Args& args);  ///< Real, and not bool.

double logistic(double x);
WideComplex complex_logistic(WideComplex z);

/// For a multiple `y` of the logistic function of complex `z`. Next to a pole, 1 + exp(-z) cancels.
void allow_near_logistic_poles(const Array& z, Output& y);

}  // namespace crossref::reference
