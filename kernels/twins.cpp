#include "kernels/twins.h"

#include <ATen/ops/_safe_softmax.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <cmath>
#include <type_traits>

namespace fused {
namespace twin {
namespace {

/// -inf where `keep` is false.
Tensor hide(const Tensor& scores, const Tensor& keep) { return at::where(keep, scores, -HUGE_VAL); }

}  // namespace

Pair add_rms_norm(const Tensor& input, const Tensor& residual, const Tensor& weight, double eps) {
  const Tensor sum = input.add(residual);
  return {at::rms_norm(sum, input.size(-1), weight, eps), sum};
}

Triple layer_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  return at::native_layer_norm(input, input.size(-1), weight, bias, eps);
}

Triple layer_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                           const Tensor& rstd, const OptionalTensor& weight) {
  // ATen shapes each gradient after its parameter, and so needs both.
  const Tensor scale = is_given(weight) ? *weight : input.new_ones(input.size(-1));
  return at::native_layer_norm_backward(grad_out, input, input.size(-1), mean.contiguous(), rstd.contiguous(),
                                        scale, scale, {true, true, true});
}

Tensor scaled_masked_softmax(const Tensor& input, const OptionalTensor& mask, double scale) {
  const Tensor scores = input.mul(scale);
  return at::_safe_softmax(is_given(mask) ? hide(scores, *mask) : scores, -1);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, int64_t ignore_index) {
  const Tensor known = target.clamp(0, logits.size(-1) - 1);
  const Tensor loss = logits.log_softmax(-1).gather(-1, known.unsqueeze(-1)).squeeze(-1).neg();
  return loss.masked_fill(known.ne(target), NAN).masked_fill(target.eq(ignore_index), 0);
}

Tensor silu_and_mul(const Tensor& input) {
  const int64_t width = input.size(-1) / 2;
  return at::silu(input.narrow(-1, 0, width)).mul(input.narrow(-1, width, width));
}

Tensor rotary_embedding(const Tensor& input, const Tensor& cos, const Tensor& sin, bool interleaved) {
  const int64_t pairs = cos.size(-1);
  const Tensor a = interleaved ? input.slice(3, 0, 2 * pairs, 2) : input.slice(3, 0, pairs);
  const Tensor b = interleaved ? input.slice(3, 1, 2 * pairs, 2) : input.slice(3, pairs, 2 * pairs);
  const Tensor c = cos.unsqueeze(-2);
  const Tensor s = sin.unsqueeze(-2);
  const Tensor rotated =
      at::stack({a.mul(c).sub(b.mul(s)), a.mul(s).add(b.mul(c))}, interleaved ? 4 : 3).flatten(3);
  return 2 * pairs == input.size(3) ? rotated : at::cat({rotated, input.slice(3, 2 * pairs)}, 3);
}

Tensor conv_bias_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                      IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return at::conv2d(input, weight, bias, stride, padding, dilation, groups).relu_();
}

Pair relu_max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, bool ceil_mode) {
  return at::max_pool2d_with_indices(self.relu(), kernel_size, stride, padding, dilation, ceil_mode);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& attn_mask,
                 bool is_causal, std::optional<double> scale) {
  const int64_t group = query.size(1) / key.size(1);
  const auto per_query_head = [&](const Tensor& shared) {
    return group == 1 ? shared : shared.repeat_interleave(group, 1);
  };
  Tensor scores = query.matmul(per_query_head(key).mT()).mul_(contract::attention_scale(query, scale));
  if (is_given(attn_mask))
    scores = attn_mask->scalar_type() == at::kBool ? hide(scores, *attn_mask) : scores.add_(*attn_mask);
  if (is_causal) scores = hide(scores, query.new_ones({query.size(2), key.size(2)}, at::kBool).tril_());
  return at::_safe_softmax(scores, -1).matmul(per_query_head(value));
}

}  // namespace twin

namespace {

template <class T>
T widened(const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return argument.is_floating_point() ? argument.to(at::kFloat) : argument;
  } else if constexpr (std::is_same_v<T, OptionalTensor>) {
    return is_given(argument) ? widened(*argument) : argument;
  } else {
    return argument;
  }
}

template <class Results>
Results copied_into(Results outputs, const Results& values) {
  if constexpr (std::is_same_v<Results, Tensor>) {
    outputs.copy_(values);
  } else {
    [&]<std::size_t... i>(std::index_sequence<i...>) {
      (std::get<i>(outputs).copy_(std::get<i>(values)), ...);
    }(std::make_index_sequence<std::tuple_size_v<Results>>());
  }
  return outputs;
}

/// The twin in float32, rounded once into the contract's outputs. In a half type, the twin itself rounds
/// after every step.
template <auto allocate, auto compute>
struct InFloat32;

template <class Results, class... Parameters, Results (*allocate)(Parameters...),
          Results (*compute)(Parameters...)>
struct InFloat32<allocate, compute> {
  static Results kernel(Parameters... arguments) {
    Results outputs = allocate(arguments...);
    return copied_into(std::move(outputs), compute(widened(arguments)...));
  }
};

/// This op does not run in float32, because rounding the sum is part of its definition.
Pair add_rms_norm(const Tensor& input, const Tensor& residual, const Tensor& weight, double eps) {
  Pair outputs = contract::add_rms_norm(input, residual, weight, eps);
  return copied_into(std::move(outputs), twin::add_rms_norm(input, residual, weight, eps));
}

}  // namespace

TORCH_LIBRARY_IMPL(fused, CPU, m) {
  m.impl("add_rms_norm", add_rms_norm);
  m.impl("layer_norm", InFloat32<contract::layer_norm, twin::layer_norm>::kernel);
  m.impl("layer_norm_backward", InFloat32<contract::layer_norm_backward, twin::layer_norm_backward>::kernel);
  m.impl("scaled_masked_softmax",
         InFloat32<contract::scaled_masked_softmax, twin::scaled_masked_softmax>::kernel);
  m.impl("cross_entropy", InFloat32<contract::cross_entropy, twin::cross_entropy>::kernel);
  m.impl("silu_and_mul", InFloat32<contract::silu_and_mul, twin::silu_and_mul>::kernel);
  m.impl("rotary_embedding", InFloat32<contract::rotary_embedding, twin::rotary_embedding>::kernel);
  m.impl("conv_bias_relu", InFloat32<contract::conv_bias_relu, twin::conv_bias_relu>::kernel);
  m.impl("relu_max_pool2d", InFloat32<contract::relu_max_pool2d, twin::relu_max_pool2d>::kernel);
  m.impl("attention", InFloat32<contract::attention, twin::attention>::kernel);
}

}  // namespace fused
