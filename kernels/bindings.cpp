// The ops' CUDA-key kernels, which ROCm builds of LibTorch call too. Each allocates by its contract,
// describes its tensors as kernels/launch.h wants them, and launches. An input is copied only if the kernel
// cannot follow its strides.
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include <algorithm>
#include <vector>

#include "kernels/contracts.h"

namespace fused {
namespace {

/// One launch on the device of the call's first tensor. It keeps its temporary copies alive until the launch
/// is queued. After that they are safe, because the allocator reuses memory only in stream order.
class Launcher {
 public:
  explicit Launcher(const Tensor& leading) : leading_(leading), guard_(leading.device()) {}

  [[nodiscard]] Element element() const {
    const at::ScalarType dtype = leading_.scalar_type();
    return dtype == at::kFloat ? Element::float32 : dtype == at::kHalf ? Element::float16 : Element::bfloat16;
  }

  /// Null if the tensor is not given.
  template <class T = void>
  const T* dense(const OptionalTensor& tensor) {
    return is_given(tensor) ? static_cast<const T*>(keep(tensor->contiguous())) : nullptr;
  }

  Rows rows(const Tensor& tensor) {
    const Tensor matrix = with_dense_rows(tensor.reshape({row_count(tensor), tensor.size(-1)}));
    return {keep(matrix), matrix.stride(0)};
  }

  RowsIn4d rows_in_4d(const Tensor& tensor) {
    const Tensor rows = with_dense_rows(tensor);
    return {keep(rows), {rows.stride(0), rows.stride(1), rows.stride(2)}};
  }

  Strided4d strided(const Tensor& tensor) {
    return {keep(tensor), {tensor.stride(0), tensor.stride(1), tensor.stride(2), tensor.stride(3)}};
  }

  template <class Call>
  void operator()(const Call& call) const {
    launch(call, current_stream(leading_.device().index()));
  }

  static int64_t row_count(const Tensor& tensor) {
    return c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - 1));
  }

 private:
  static Tensor with_dense_rows(const Tensor& tensor) {
    return tensor.size(-1) <= 1 || tensor.stride(-1) == 1 ? tensor : tensor.contiguous();
  }

  const void* keep(Tensor tensor) { return kept_.emplace_back(std::move(tensor)).const_data_ptr(); }

  const Tensor& leading_;
  c10::DeviceGuard guard_;
  std::vector<Tensor> kept_;
};

/// Adds leading dimensions, or merges them, to give exactly four.
Tensor as_4d(Tensor tensor) {
  while (tensor.dim() < 4) tensor = tensor.unsqueeze(0);
  return tensor.flatten(0, -4);
}

Pair add_rms_norm(const Tensor& input, const Tensor& residual, const Tensor& weight, double eps) {
  auto [out, sum] = contract::add_rms_norm(input, residual, weight, eps);
  Launcher launcher(input);
  launcher(AddRmsNorm{.element = launcher.element(),
                      .rows = Launcher::row_count(input),
                      .width = input.size(-1),
                      .input = launcher.rows(input),
                      .residual = launcher.rows(residual),
                      .weight = launcher.dense(weight),
                      .eps = static_cast<float>(eps),
                      .out = out.data_ptr(),
                      .sum = sum.data_ptr()});
  return {out, sum};
}

Triple layer_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  auto [out, mean, rstd] = contract::layer_norm(input, weight, bias, eps);
  Launcher launcher(input);
  launcher(LayerNorm{.element = launcher.element(),
                     .rows = Launcher::row_count(input),
                     .width = input.size(-1),
                     .input = launcher.rows(input),
                     .weight = launcher.dense(weight),
                     .bias = launcher.dense(bias),
                     .eps = static_cast<float>(eps),
                     .out = out.data_ptr(),
                     .mean = mean.data_ptr<float>(),
                     .rstd = rstd.data_ptr<float>()});
  return {out, mean, rstd};
}

Triple layer_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                           const Tensor& rstd, const OptionalTensor& weight) {
  auto [grad_input, grad_weight, grad_bias] =
      contract::layer_norm_backward(grad_out, input, mean, rstd, weight);
  // Enough slabs to fill a device, and enough rows in each that the partial sums stay a small part of the
  // traffic.
  constexpr int64_t most_slabs = 256;
  constexpr int64_t slab_rows = 16;
  const int64_t rows = Launcher::row_count(input);
  const int64_t slabs = std::min((rows + slab_rows - 1) / slab_rows, most_slabs);
  const Tensor partials = at::empty({slabs, 2, input.size(-1)}, mean.options());
  Launcher launcher(input);
  launcher(LayerNormBackward{.element = launcher.element(),
                             .rows = rows,
                             .width = input.size(-1),
                             .grad_out = launcher.rows(grad_out),
                             .input = launcher.rows(input),
                             .mean = launcher.dense<float>(mean),
                             .rstd = launcher.dense<float>(rstd),
                             .weight = launcher.dense(weight),
                             .grad_input = grad_input.data_ptr(),
                             .grad_weight = grad_weight.data_ptr(),
                             .grad_bias = grad_bias.data_ptr(),
                             .slabs = slabs,
                             .partials = partials.data_ptr<float>()});
  return {grad_input, grad_weight, grad_bias};
}

Tensor scaled_masked_softmax(const Tensor& input, const OptionalTensor& mask, double scale) {
  Tensor out = contract::scaled_masked_softmax(input, mask, scale);
  Launcher launcher(input);
  launcher(ScaledMaskedSoftmax{
      .element = launcher.element(),
      .rows = Launcher::row_count(input),
      .width = input.size(-1),
      .heads = input.dim() > 2 ? input.size(-3) : 1,
      .queries = input.dim() > 1 ? input.size(-2) : 1,
      .input = launcher.rows(input),
      .mask = is_given(mask) ? launcher.rows_in_4d(as_4d(mask->expand(input.sizes()))) : RowsIn4d{},
      .scale = static_cast<float>(scale),
      .out = out.data_ptr()});
  return out;
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, int64_t ignore_index) {
  Tensor loss = contract::cross_entropy(logits, target, ignore_index);
  Launcher launcher(logits);
  launcher(CrossEntropy{.element = launcher.element(),
                        .rows = target.numel(),
                        .classes = logits.size(-1),
                        .logits = launcher.rows(logits),
                        .target = launcher.dense<int64_t>(target),
                        .ignore_index = ignore_index,
                        .loss = loss.data_ptr<float>()});
  return loss;
}

Tensor silu_and_mul(const Tensor& input) {
  Tensor out = contract::silu_and_mul(input);
  Launcher launcher(input);
  launcher(SiluAndMul{.element = launcher.element(),
                      .rows = Launcher::row_count(input),
                      .width = out.size(-1),
                      .input = launcher.rows(input),
                      .out = out.data_ptr()});
  return out;
}

Tensor rotary_embedding(const Tensor& input, const Tensor& cos, const Tensor& sin, bool interleaved) {
  Tensor out = contract::rotary_embedding(input, cos, sin, interleaved);
  Launcher launcher(input);
  const auto table = [&](const Tensor& angles) {
    return launcher.rows_in_4d(angles.expand({input.size(0), input.size(1), angles.size(-1)}).unsqueeze(2));
  };
  launcher(RotaryEmbedding{.element = launcher.element(),
                           .batch = input.size(0),
                           .tokens = input.size(1),
                           .heads = input.size(2),
                           .width = input.size(3),
                           .pairs = cos.size(-1),
                           .input = launcher.rows_in_4d(input),
                           .cos = table(cos),
                           .sin = table(sin),
                           .interleaved = interleaved,
                           .out = out.data_ptr()});
  return out;
}

Tensor conv_bias_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                      IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  Tensor out = contract::conv_bias_relu(input, weight, bias, stride, padding, dilation, groups);
  Launcher launcher(input);
  launcher(ConvBiasRelu{.element = launcher.element(),
                        .batch = input.size(0),
                        .groups = groups,
                        .in_channels = weight.size(1),
                        .out_channels = weight.size(0) / groups,
                        .windows = contract::convolution_windows(input, weight, stride, padding, dilation),
                        .input = launcher.strided(input),
                        .weight = launcher.strided(weight),
                        .bias = launcher.dense(bias),
                        .channels_last = contract::convolution_is_channels_last(input, weight),
                        .out = out.data_ptr()});
  return out;
}

Pair relu_max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, bool ceil_mode) {
  auto [out, indices] = contract::relu_max_pool2d(self, kernel_size, stride, padding, dilation, ceil_mode);
  const Tensor batched = as_4d(self);
  Launcher launcher(self);
  launcher(
      ReluMaxPool{.element = launcher.element(),
                  .batch = batched.size(0),
                  .channels = batched.size(1),
                  .windows = contract::pool_windows(self, kernel_size, stride, padding, dilation, ceil_mode),
                  .input = launcher.strided(batched),
                  .channels_last = self.suggest_memory_format() == at::MemoryFormat::ChannelsLast,
                  .out = out.data_ptr(),
                  .indices = indices.data_ptr<int64_t>()});
  return {out, indices};
}

Attention::Mask kind_of(const OptionalTensor& mask) {
  using enum Attention::Mask;
  if (!is_given(mask)) return none;
  return mask->scalar_type() == at::kBool ? boolean : mask->scalar_type() == at::kFloat ? float32 : element;
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& attn_mask,
                 bool is_causal, std::optional<double> scale) {
  Tensor out = contract::attention(query, key, value, attn_mask, is_causal, scale);
  const std::vector<int64_t> scores = {query.size(0), query.size(1), query.size(2), key.size(2)};
  Launcher launcher(query);
  launcher(Attention{.element = launcher.element(),
                     .batch = query.size(0),
                     .heads = query.size(1),
                     .key_heads = key.size(1),
                     .queries = query.size(2),
                     .keys = key.size(2),
                     .width = static_cast<int>(query.size(3)),
                     .query = launcher.rows_in_4d(query),
                     .key = launcher.rows_in_4d(key),
                     .value = launcher.rows_in_4d(value),
                     .mask_kind = kind_of(attn_mask),
                     .mask = is_given(attn_mask) ? launcher.strided(attn_mask->expand(scores)) : Strided4d{},
                     .causal = is_causal,
                     .scale = static_cast<float>(contract::attention_scale(query, scale)),
                     .out = out.data_ptr()});
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(fused, CUDA, m) {
  m.impl("add_rms_norm", add_rms_norm);
  m.impl("layer_norm", layer_norm);
  m.impl("layer_norm_backward", layer_norm_backward);
  m.impl("scaled_masked_softmax", scaled_masked_softmax);
  m.impl("cross_entropy", cross_entropy);
  m.impl("silu_and_mul", silu_and_mul);
  m.impl("rotary_embedding", rotary_embedding);
  m.impl("conv_bias_relu", conv_bias_relu);
  m.impl("relu_max_pool2d", relu_max_pool2d);
  m.impl("attention", attention);
}

}  // namespace fused
