// Softmax and its logarithm.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs softmax(const Args& args);
Outputs log_softmax(const Args& args);

}  // namespace crossref::reference
