// Softmax and its logarithm.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs softmax(const Args& args);
Outputs log_softmax(const Args& args);

/// These take `dtype` in place of `half_to_float`, and convert the input to it first.
Outputs softmax_in_dtype(const Args& args);
Outputs log_softmax_in_dtype(const Args& args);

}  // namespace crossref::reference
