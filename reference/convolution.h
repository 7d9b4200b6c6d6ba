// Convolution in one to three dimensions, plain or transposed.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Takes the arguments of aten::convolution. All but `input` and `weight` may be missing, as in the schema of
/// a fused op, and then have their usual values.
Outputs convolution(const Args& args);

/// These also take an input without a batch dimension, complex numbers, and a padding of "same" or "valid".
Outputs conv(const Args& args, int64_t dims);
Outputs conv_transpose(const Args& args, int64_t dims);

/// Converts the arguments of a native ATen kernel, such as aten::slow_conv_dilated2d, to those that conv()
/// takes.
Args from_slow_convolution(const Args& args, bool transposed);

/// The gradients of the input, the weight and the bias.
Outputs convolution_backward(const Args& args);

/// The largest number of terms that are summed into one output element. The call must be valid.
int64_t convolution_terms(const Args& args);
int64_t convolution_backward_terms(const Args& args);

}  // namespace crossref::reference
