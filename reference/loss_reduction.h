// The argument `reduction` of a loss, forwards and backwards.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Throws Undefined if there is no such reduction.
int64_t loss_reduction(const Args& args);

/// The losses as they are, or their sum, or that over `mean_divisor`.
Output reduced_losses(const Args& args, Output losses, double mean_divisor);

/// What `grad_output` makes the gradient of each of the losses, which have these sizes.
std::vector<double> loss_gradients(const Args& args, const Shape& sizes, double mean_divisor);

/// One weight for each class of `self`, from the optional argument `weight`.
std::vector<double> class_weights(const Args& args, int64_t classes);

}  // namespace crossref::reference
