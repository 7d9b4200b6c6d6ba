// One matrix product for each group, as in a mixture of experts.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Where each group of a call of `_grouped_mm` ends. A factor of 3 dimensions has a matrix for each group.
/// One of 2 is split: by rows if it is `self`, by columns if it is `mat2`, and along the sum if both are. The
/// list is empty if neither is split. It reads no values but those of `offs`, and throws as the formula does.
Shape group_ends(const Args& args);

/// Rows or columns of the result past the last group are undefined.
Outputs grouped_mm(const Args& args);

}  // namespace crossref::reference
