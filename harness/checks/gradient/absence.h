// Tells an op that offers no backward pass from an op whose backward pass is broken.
#pragma once

#include <string>

#include "harness/torch/autograd/backward.h"

namespace crossref::harness {

/// Whether the error says that autograd has no derivative formula. A missing formula is not a bug.
bool lacks_formula(const Raised& raised);

/// Whether the error that a run raised only shows that the op is not meant to be differentiated.
/// `is_declared` says that the op has registered a backward pass.
bool has_no_backward_pass(const BackwardRun& run, bool is_declared);

/// Whether kernels commonly give no gradient to an argument of this name, such as a table of cosines, a mask
/// or a target. Only the name distinguishes such an argument from a weight.
bool is_constant_by_convention(const std::string& name);

}  // namespace crossref::harness
