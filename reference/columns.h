// im2col, which copies the windows of an image into the columns of a matrix, and col2im, which sums them
// back.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs im2col(const Args& args);
Outputs col2im(const Args& args);

/// The largest number of terms that are summed into one output element. The call must be valid.
int64_t col2im_terms(const Args& args);

}  // namespace crossref::reference
