// Losses.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// The values of ATen's argument `reduction`.
inline constexpr int64_t no_reduction = 0;
inline constexpr int64_t mean_reduction = 1;
inline constexpr int64_t sum_reduction = 2;

/// The negative log likelihood, and the total weight of the targets that are not ignored.
Outputs nll_loss_forward(const Args& args);

}  // namespace crossref::reference
