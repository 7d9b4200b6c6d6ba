// The cross entropy of logits.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// `target` holds class indices, or if it has the sizes of `self`, each class's probability.
Outputs cross_entropy(const Args& args);

}  // namespace crossref::reference
