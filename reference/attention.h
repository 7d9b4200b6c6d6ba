// Scaled dot-product attention: softmax(scale * query key^T + mask) value.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// A causal mask starts at the top left, and a row whose keys are all masked gives zeros, as in PyTorch.
/// All but `query`, `key` and `value` may be missing, as in the schema of a fused op.
Outputs scaled_dot_product_attention(const Args& args);

/// Returns the attention output and the logsumexp of each row of scores.
Outputs flash_attention_for_cpu(const Args& args);

/// The gradients of `query`, `key` and `value`, from the saved `out` and `logsumexp` as they are given.
Outputs flash_attention_for_cpu_backward(const Args& args);

/// For Accuracy::reduces: the number of keys plus the head dimension. The call must be valid.
int64_t attention_terms(const Args& args);

}  // namespace crossref::reference
