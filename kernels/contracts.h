// Each op's contract: a function with the op's signature that validates the call and returns its outputs,
// allocated and unwritten. It is the op's meta kernel, and the first step of every other kernel, so they
// cannot disagree. docs/kernels.md says what the ops compute.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "kernels/launch.h"

namespace fused {

using at::IntArrayRef;
using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Pair = std::tuple<Tensor, Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

inline bool is_given(const OptionalTensor& tensor) { return tensor.has_value() && tensor->defined(); }

namespace contract {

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

// These accept every form of the list arguments, and throw if the windows do not fit.
Windows convolution_windows(const Tensor& input, const Tensor& weight, IntArrayRef stride,
                            IntArrayRef padding, IntArrayRef dilation);
Windows pool_windows(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, bool ceil_mode);

bool convolution_is_channels_last(const Tensor& input, const Tensor& weight);
double attention_scale(const Tensor& query, std::optional<double> scale);

}  // namespace contract
}  // namespace fused
