// weight_norm and renorm, which scale each slice along a dimension according to its norm.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Returns g * v / |v| and the norms. The norms are float32 if `v` has a half type.
Outputs weight_norm(const Args& args);

/// The gradients of v and g, from `saved_norms` as they are given.
Outputs weight_norm_backward(const Args& args);

Outputs renorm(const Args& args);

}  // namespace crossref::reference
