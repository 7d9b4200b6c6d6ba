// For ops that state that a tensor must be contiguous.
#pragma once

#include "reference/formula.h"

namespace crossref::inline opinfo {

/// Where one of these tensors is not contiguous, an error is as right as the formula's value.
Formula may_refuse_strided(Formula formula, std::vector<std::string> names);

}  // namespace crossref::inline opinfo
