// For ops that state that a tensor must be contiguous.
#pragma once

#include "reference/formula.h"

namespace crossref::inline opinfo {

/// If one of these tensors is not contiguous, the kernel may either raise or return the formula's value.
Formula may_refuse_strided(Formula formula, std::vector<std::string> names);

}  // namespace crossref::inline opinfo
