// A gradient that is exactly 0 is often computed as a difference of equal terms, whose rounding errors
// remain.
#pragma once

#include <vector>

#include "harness/checks/gradient/gradient_trial.h"

namespace crossref::harness {

/// For each leaf whose entire gradient is negligible, estimates the size of those terms in each element. The
/// entry of any other leaf is empty.
std::vector<std::vector<double>> vanishing_terms(const GradientTrial& trial);

}  // namespace crossref::harness
