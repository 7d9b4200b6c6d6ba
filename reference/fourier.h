// Discrete Fourier transforms over the dimensions `dim`. A `normalization` of 0, 1 or 2 divides the result by
// 1, sqrt(n) or n, where n is the number of points. One non-finite input makes its whole transform NaN.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs fft_c2c(const Args& args);

/// If `onesided`, only the first n / 2 + 1 frequencies of the last of `dim`.
Outputs fft_r2c(const Args& args);

/// The inverse transform of a one-sided spectrum. Imaginary parts that no real signal could produce are
/// ignored.
Outputs fft_c2r(const Args& args);

}  // namespace crossref::reference
