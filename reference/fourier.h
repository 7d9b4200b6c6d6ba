// Discrete Fourier transforms over the dimensions `dim`. `normalization` divides the result by 1, by the root
// of the number of points, or by that number. One input that is not finite makes NaN of its whole transform.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs fft_c2c(const Args& args);

/// If `onesided`, only the first n / 2 + 1 frequencies of the last of `dim`.
Outputs fft_r2c(const Args& args);

/// The inverse transform of such a half. Imaginary parts that no real signal could have are ignored.
Outputs fft_c2r(const Args& args);

}  // namespace crossref::reference
