// The three fused kernels among which scaled_dot_product_attention chooses on CUDA. Their results have CUDA's
// layouts, because the code that torch.compile makes asserts them.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_permuted.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>

#include "harness/torch/virtual/host_kernels.h"
#include "harness/torch/virtual/runtime.h"

namespace crossref::harness::virtual_aten {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// The forward pass in float32. Tensors are (batch, head, position, feature).
struct Attention {
  Attention(const HostCall& call, std::int64_t seed) : query(widened(call.tensor("query"))) {
    const auto for_each_query_head = [&](const at::Tensor& shared) {
      return widened(shared).repeat_interleave(query.size(1) / shared.size(1), 1);
    };
    key = for_each_query_head(call.tensor("key"));
    value = for_each_query_head(call.tensor("value"));
    scale = call["scale"].toOptional<double>().value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
    at::Tensor scores = query.matmul(key.mT()).mul_(scale);
    if (const at::Tensor bias = call.tensor("attn_bias"); bias.defined()) scores.add_(bias);
    if (call["is_causal"].toBool()) {
      // FlashAttention lets the last query see the last key. The others let the first see only the first.
      const bool is_flash = base_name(call.op).find("flash") != std::string_view::npos;
      const std::int64_t shift = is_flash ? key.size(2) - query.size(2) : 0;
      scores.masked_fill_(scores.new_ones({query.size(2), key.size(2)}, at::kBool).triu(shift + 1),
                          minus_infinity);
    }
    log_sum = scores.logsumexp(-1, /*keepdim=*/true);
    // A query that may see no key gives zeros.
    log_sum.masked_fill_(log_sum.eq(minus_infinity), 0);
    weights = scores.sub_(log_sum).exp_();
    const double keep = 1 - call["dropout_p"].toDouble();
    kept = weights.new_ones({});
    if (keep < 1) kept = at::empty_like(weights).bernoulli_(keep, at::detail::createCPUGenerator(seed));
    if (keep > 0) kept.div_(keep);
  }

  [[nodiscard]] at::Tensor output() const { return weights.mul(kept).matmul(value); }

  at::Tensor query, key, value, log_sum, weights;
  at::Tensor kept;  ///< The factors by which dropout multiplies the weights.
  double scale;
};

/// The seed of the dropout mask, which the backward pass gets among the results.
at::Tensor draw_seed(const HostCall& call) {
  if (const c10::IValue debug = call["return_debug_mask"]; debug.isBool() && debug.toBool())
    refuse("the debug mask of " + c10::toString(call.op.operator_name()));
  const at::Tensor seed = at::zeros({}, at::kLong);
  return call.generator ? seed.random_(call.generator) : seed;
}

/// In the layout (batch, position, head, feature).
at::Tensor with_heads_inside(const at::Tensor& values, const at::Tensor& model) {
  return at::empty_permuted(values.sizes(), {0, 2, 1, 3}, model.options()).copy_(values);
}

at::Tensor laid_out_like(const at::Tensor& values, const at::Tensor& model) {
  if (values.sizes() == model.sizes()) return at::empty_like(model).copy_(values);
  return model.stride(1) < model.stride(2) ? with_heads_inside(values, model) : in_dtype_of(model, values);
}

/// With its last dimension filled up with zeros to a multiple.
at::Tensor padded(const at::Tensor& values, std::int64_t multiple) {
  std::vector<std::int64_t> sizes = values.sizes().vec();
  sizes.back() = (sizes.back() + multiple - 1) / multiple * multiple;
  at::Tensor result = values.new_zeros(sizes);
  result.narrow(-1, 0, values.size(-1)).copy_(values);
  return result;
}

Stack flash_forward(HostCall& call) {
  const at::Tensor seed = draw_seed(call);
  const at::Tensor query = call.tensor("query");
  const Attention attention(call, seed.item<std::int64_t>());
  return {laid_out_like(attention.output(), query),
          attention.log_sum.squeeze(-1),
          at::Tensor(),
          at::Tensor(),
          query.size(2),
          attention.key.size(2),
          seed.repeat({2}).view(at::kUInt64),
          at::zeros({}, at::kUInt64),
          query.new_empty({0})};
}

Stack cudnn_forward(HostCall& call) {
  const at::Tensor seed = draw_seed(call);
  const at::Tensor query = call.tensor("query");
  const Attention attention(call, seed.item<std::int64_t>());
  return {laid_out_like(attention.output(), query),
          attention.log_sum,
          at::Tensor(),
          at::Tensor(),
          query.size(2),
          attention.key.size(2),
          seed,
          at::zeros({}, at::kLong),
          at::Tensor()};
}

Stack efficient_forward(HostCall& call) {
  const at::Tensor seed = draw_seed(call);
  const Attention attention(call, seed.item<std::int64_t>());
  const at::Tensor log_sum = attention.log_sum.squeeze(-1);
  return {with_heads_inside(attention.output(), call.tensor("query")),
          padded(call["compute_log_sumexp"].toBool() ? log_sum : log_sum.narrow(-1, 0, 0), 32), seed,
          at::zeros({}, at::kLong)};
}

struct AttentionGradients {
  at::Tensor query, key, value, scores;
};

/// It uses the saved output and log-sum as CUDA does, since ring attention passes those of a longer sequence.
AttentionGradients attention_gradients(const HostCall& call) {
  const at::Tensor seed = call.tensor("philox_seed");
  const bool drops = call["dropout_p"].toDouble() > 0;
  const Attention attention(call, drops ? seed.view(at::kLong).flatten()[0].item<std::int64_t>() : 0);
  const at::Tensor saved_log_sum = call.tensor("logsumexp").flatten(2).narrow(2, 0, attention.query.size(2));
  const at::Tensor weights = attention.weights.mul(attention.log_sum.sub(saved_log_sum.unsqueeze(-1)).exp());
  const at::Tensor grad = widened(call.arguments[0].toTensor());
  const at::Tensor through_sum = grad.mul(call.tensor("out")).sum(-1, /*keepdim=*/true);
  const at::Tensor scores =
      grad.matmul(attention.value.mT()).mul_(attention.kept).sub_(through_sum).mul_(weights);
  const auto summed_over_groups = [&](const at::Tensor& gradient, const char* name) {
    return gradient.unflatten(1, {call.tensor(name).size(1), -1}).sum(2);
  };
  return {.query = scores.matmul(attention.key).mul_(attention.scale),
          .key = summed_over_groups(scores.mT().matmul(attention.query).mul_(attention.scale), "key"),
          .value = summed_over_groups(weights.mul(attention.kept).mT().matmul(grad), "value"),
          .scores = scores};
}

Stack flash_or_cudnn_backward(HostCall& call) {
  const AttentionGradients gradients = attention_gradients(call);
  return {laid_out_like(gradients.query, call.tensor("query")),
          laid_out_like(gradients.key, call.tensor("key")),
          laid_out_like(gradients.value, call.tensor("value"))};
}

Stack efficient_backward(HostCall& call) {
  const AttentionGradients gradients = attention_gradients(call);
  const at::Tensor query = call.tensor("query");
  const at::Tensor bias = call.tensor("attn_bias");
  at::Tensor of_bias;
  if (bias.defined() && call["grad_input_mask"].toListRef()[3].toBool())
    of_bias = padded(in_dtype_of(bias, gradients.scores.sum_to_size(bias.sizes())), 16)
                  .narrow(-1, 0, bias.size(-1));
  return {with_heads_inside(gradients.query, query), with_heads_inside(gradients.key, query),
          with_heads_inside(gradients.value, query), of_bias};
}

}  // namespace

HostKernels attention_kernels() {
  return {{"_scaled_dot_product_flash_attention", flash_forward},
          {"_scaled_dot_product_flash_attention_backward", flash_or_cudnn_backward},
          {"_scaled_dot_product_cudnn_attention", cudnn_forward},
          {"_scaled_dot_product_cudnn_attention_backward", flash_or_cudnn_backward},
          {"_scaled_dot_product_efficient_attention", efficient_forward},
          {"_scaled_dot_product_efficient_attention_backward", efficient_backward}};
}

}  // namespace crossref::harness::virtual_aten
