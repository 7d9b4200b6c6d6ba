// Helpers that apply a loss's `reduction` argument in the forward and backward passes.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// The values of ATen's argument `reduction`.
inline constexpr int64_t no_reduction = 0;
inline constexpr int64_t mean_reduction = 1;
inline constexpr int64_t sum_reduction = 2;

/// Throws Undefined if there is no such reduction.
int64_t loss_reduction(const Args& args);

/// Applies `reduction`: returns the losses unchanged, their sum, or their sum divided by `mean_divisor`.
Output reduced_losses(const Args& args, Output losses, double mean_divisor);

/// The incoming gradient of each unreduced loss, computed from `grad_output`. The losses have these sizes.
std::vector<double> loss_gradients(const Args& args, const Shape& sizes, double mean_divisor);

/// One weight for each class of `self`, from the optional argument `weight`.
std::vector<double> class_weights(const Args& args, int64_t classes);

}  // namespace crossref::reference
