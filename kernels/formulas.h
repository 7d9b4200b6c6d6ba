// The references of the fused ops, put together from the formulas in reference/. Each reads the arguments of
// the op of its name, and refuses what that op refuses.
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

/// For Choice::settle: takes any index whose element, after the ReLU, is its window's maximum.
void settle_relu_max_pool2d(const Args& args, const std::vector<crossref::Array>& got, Outputs& want);

}  // namespace fused::formula
