// The references of the fused ops, built from the formulas in reference/. Each takes the arguments of the op
// with the same name, and rejects the calls that the op rejects.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace fused::formula {

using crossref::Args;
using crossref::Outputs;

Outputs add_rms_norm(const Args& args);
Outputs layer_norm(const Args& args);
Outputs layer_norm_backward(const Args& args);
Outputs scaled_masked_softmax(const Args& args);
Outputs cross_entropy(const Args& args);
Outputs silu_and_mul(const Args& args);
Outputs rotary_embedding(const Args& args);
Outputs conv_bias_relu(const Args& args);
Outputs relu_max_pool2d(const Args& args);
Outputs attention(const Args& args);

/// Implements Choice::settle. It accepts any index whose element, after the ReLU, is its window's maximum.
void settle_relu_max_pool2d(const Args& args, const std::vector<crossref::Array>& got, Outputs& want);

}  // namespace fused::formula
