// Convolution in one to three dimensions, plain or transposed.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Takes the arguments of aten::convolution. All but `input` and `weight` may be missing, as in the schema of
/// a fused op, and then have their usual values.
Outputs convolution(const Args& args);

/// These also take an input without a batch dimension.
Outputs conv1d(const Args& args);
Outputs conv2d(const Args& args);

/// The most terms in one result of a valid call.
int64_t convolution_terms(const Args& args);

}  // namespace crossref::reference
