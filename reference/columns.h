// The windows of an image as the columns of a matrix, and the sum of such columns as an image.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs im2col(const Args& args);
Outputs col2im(const Args& args);

/// The most terms in one result of a valid call.
int64_t col2im_terms(const Args& args);

}  // namespace crossref::reference
