// The unfused "twin" of each op: the few ATen calls that a model would write without the fused kernel, on any
// device and in the inputs' own dtype. They accept valid calls only. The benchmark times them as they are,
// and each op's CPU kernel runs its twin in float32.
#pragma once

#include "kernels/contracts.h"

namespace fused::twin {

Pair add_rms_norm(const Tensor& input, const Tensor& residual, const Tensor& weight, double eps);
Triple layer_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, double eps);
Triple layer_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                           const Tensor& rstd, const OptionalTensor& weight);
Tensor scaled_masked_softmax(const Tensor& input, const OptionalTensor& mask, double scale);
Tensor cross_entropy(const Tensor& logits, const Tensor& target, int64_t ignore_index);
Tensor silu_and_mul(const Tensor& input);
Tensor rotary_embedding(const Tensor& input, const Tensor& cos, const Tensor& sin, bool interleaved);
Tensor conv_bias_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                      IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups);
Pair relu_max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, bool ceil_mode);
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& attn_mask,
                 bool is_causal, std::optional<double> scale);

}  // namespace fused::twin
