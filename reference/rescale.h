// Ops that scale each slice along a dimension by way of its norm.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// g * v / |v|, and the norms. Those are float32 for a half type.
Outputs weight_norm(const Args& args);

/// The gradients of v and g, from `saved_norms` as they are given.
Outputs weight_norm_backward(const Args& args);

Outputs renorm(const Args& args);

}  // namespace crossref::reference
