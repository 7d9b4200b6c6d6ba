// A gradient that is 0 in truth is often a difference of equal terms in a kernel, and has their rounding
// errors.
#pragma once

#include <vector>

#include "harness/checks/gradient/gradient_trial.h"

namespace crossref::harness {

/// For each leaf whose whole gradient is 0, or as good as 0, how large such terms may be in each element.
/// Empty for any other leaf.
std::vector<std::vector<double>> vanishing_terms(const GradientTrial& trial);

}  // namespace crossref::harness
