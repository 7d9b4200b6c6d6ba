// Softmax and its logarithm.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs softmax(const Args& args);
Outputs log_softmax(const Args& args);

/// These take `dtype` in place of `half_to_float`, and convert the input to it first.
Outputs softmax_in_dtype(const Args& args);
Outputs log_softmax_in_dtype(const Args& args);

/// Like softmax_in_dtype(), but a row that is entirely -inf gives zeros.
Outputs safe_softmax(const Args& args);

/// The softmax over the elements whose `mask` is false. Masked elements give zero.
Outputs softmax_under_mask(const Args& args);

/// The gradient of the input, from the forward op's `output` as it is given.
Outputs softmax_backward(const Args& args);
Outputs log_softmax_backward(const Args& args);
Outputs masked_softmax_backward(const Args& args);

}  // namespace crossref::reference
