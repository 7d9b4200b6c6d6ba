// Tells a backward pass that was never offered from one that is broken.
#pragma once

#include <string>

#include "harness/torch/autograd/backward.h"

namespace crossref::harness {

/// Whether autograd says that there is no formula, which is no wrong one.
bool lacks_formula(const Raised& raised);

/// For a run that raised: whether it only shows that the op is not meant to be differentiated. `is_declared`
/// says that the op has registered a backward pass.
bool has_no_backward_pass(const BackwardRun& run, bool is_declared);

/// Whether kernels commonly give this argument no gradient, as with a table of cosines, a mask or a target.
/// Nothing but its name tells it from a weight.
bool is_constant_by_convention(const std::string& name);

}  // namespace crossref::harness
