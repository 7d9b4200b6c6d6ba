#include "kernels/contracts.h"

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace fused::contract {
namespace {

constexpr int64_t int_max = std::numeric_limits<int>::max();

/// Checks one op's arguments. Each error gives the op, the requirement and what was received.
struct Checker {
  const char* op;

  template <class... Parts>
  void require(bool valid, const Parts&... parts) const {
    TORCH_CHECK(valid, "fused::", op, ": ", parts...);
  }

  /// The first tensor, whose dtype is the call's.
  void leading(const char* name, const Tensor& tensor, int64_t least_rank,
               int64_t most_rank = std::numeric_limits<int64_t>::max()) const {
    const at::ScalarType dtype = tensor.scalar_type();
    require(dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16, name,
            " must be Float, Half or BFloat16, got ", dtype);
    require(tensor.dim() >= least_rank, name, " must have at least ", least_rank, " dimensions, got ",
            tensor.dim());
    require(tensor.dim() <= most_rank, name, " must have at most ", most_rank, " dimensions, got ",
            tensor.dim());
  }

  void placed(const char* name, const Tensor& tensor, const Tensor& leading, at::ScalarType dtype) const {
    require(tensor.scalar_type() == dtype, name, " must be ", dtype, ", got ", tensor.scalar_type());
    require(tensor.device() == leading.device(), name, " must be on ", leading.device(), ", got ",
            tensor.device());
  }

  void sized(const char* name, const Tensor& tensor, IntArrayRef sizes) const {
    require(tensor.sizes() == sizes, name, " must have sizes ", sizes, ", got ", tensor.sizes());
  }

  /// Requires an optional tensor to have these sizes, and the leading tensor's dtype and device.
  void like(const char* name, const OptionalTensor& tensor, const Tensor& leading, IntArrayRef sizes) const {
    if (!is_given(tensor)) return;
    placed(name, *tensor, leading, leading.scalar_type());
    sized(name, *tensor, sizes);
  }

  void broadcasts(const char* name, const Tensor& tensor, IntArrayRef sizes) const {
    const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
    const IntArrayRef own = tensor.sizes();
    require(own.size() <= sizes.size() && std::equal(own.rbegin(), own.rend(), sizes.rbegin(), fits), name,
            " must broadcast to ", sizes, ", got ", own);
  }

  [[nodiscard]] Extent extent(const char* name, IntArrayRef list, int64_t least) const {
    require(list.size() == 1 || list.size() == 2, name, " must have 1 or 2 entries, got ", list);
    for (const int64_t value : list)
      require(value >= least && value <= int_max, name, " must lie in [", least, ", 2^31), got ", list);
    return {static_cast<int>(list.front()), static_cast<int>(list.back())};
  }

  /// Computes the output size, `w.out`.
  [[nodiscard]] Windows slide(Windows w, bool ceil_mode) const {
    for (int Extent::* axis : {&Extent::y, &Extent::x}) {
      const int64_t stride = w.stride.*axis;
      const int64_t padded = w.in.*axis + int64_t{2} * w.padding.*axis;
      const int64_t reach = (w.kernel.*axis - int64_t{1}) * w.dilation.*axis + 1;
      const int64_t room = padded - reach + (ceil_mode ? stride - 1 : 0);
      require(padded <= int_max, "a padded side must be under 2^31, got ", padded);
      require(room >= 0, "a window must fit the padded side of ", padded, ", got one of ", reach);
      int64_t count = room / stride + 1;
      // Rounding up adds no window that starts past the input.
      if (ceil_mode && (count - 1) * stride >= padded - w.padding.*axis) --count;
      w.out.*axis = static_cast<int>(count);
    }
    return w;
  }
};

Tensor dense(IntArrayRef sizes, const Tensor& like, at::ScalarType dtype, bool channels_last = false) {
  return at::empty(sizes, like.options().dtype(dtype),
                   channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

Tensor dense_like(const Tensor& input) { return dense(input.sizes(), input, input.scalar_type()); }

std::vector<int64_t> with_last_size(const Tensor& input, int64_t last) {
  std::vector<int64_t> sizes = input.sizes().vec();
  sizes.back() = last;
  return sizes;
}

IntArrayRef last_two_sizes(const Tensor& tensor) { return tensor.sizes().slice(tensor.dim() - 2); }

bool is_channels_last(const Tensor& tensor) {
  return tensor.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
}

}  // namespace

Pair add_rms_norm(const Tensor& input, const Tensor& residual, const Tensor& weight, double /*eps*/) {
  const Checker check{"add_rms_norm"};
  check.leading("input", input, 1);
  check.like("residual", residual, input, input.sizes());
  check.like("weight", weight, input, input.size(-1));
  return {dense_like(input), dense_like(input)};
}

Triple layer_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                  double /*eps*/) {
  const Checker check{"layer_norm"};
  check.leading("input", input, 1);
  check.like("weight", weight, input, input.size(-1));
  check.like("bias", bias, input, input.size(-1));
  const std::vector<int64_t> kept = with_last_size(input, 1);
  return {dense_like(input), dense(kept, input, at::kFloat), dense(kept, input, at::kFloat)};
}

Triple layer_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                           const Tensor& rstd, const OptionalTensor& weight) {
  const Checker check{"layer_norm_backward"};
  check.leading("input", input, 1);
  check.like("grad_out", grad_out, input, input.sizes());
  check.like("weight", weight, input, input.size(-1));
  for (const auto& [name, statistic] : {std::pair("mean", &mean), std::pair("rstd", &rstd)}) {
    check.placed(name, *statistic, input, at::kFloat);
    check.sized(name, *statistic, with_last_size(input, 1));
  }
  const auto parameter = [&] { return dense(input.size(-1), input, input.scalar_type()); };
  return {dense_like(input), parameter(), parameter()};
}

Tensor scaled_masked_softmax(const Tensor& input, const OptionalTensor& mask, double /*scale*/) {
  const Checker check{"scaled_masked_softmax"};
  check.leading("input", input, 1);
  if (is_given(mask)) {
    check.placed("mask", *mask, input, at::kBool);
    check.broadcasts("mask", *mask, input.sizes());
  }
  return dense_like(input);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, int64_t /*ignore_index*/) {
  const Checker check{"cross_entropy"};
  check.leading("logits", logits, 1);
  check.require(logits.size(-1) > 0, "logits must have at least one class, got sizes ", logits.sizes());
  check.placed("target", target, logits, at::kLong);
  check.sized("target", target, logits.sizes().slice(0, logits.dim() - 1));
  return dense(target.sizes(), logits, at::kFloat);
}

Tensor silu_and_mul(const Tensor& input) {
  const Checker check{"silu_and_mul"};
  check.leading("input", input, 1);
  check.require(input.size(-1) % 2 == 0, "input's last size must be even, got ", input.size(-1));
  return dense(with_last_size(input, input.size(-1) / 2), input, input.scalar_type());
}

Tensor rotary_embedding(const Tensor& input, const Tensor& cos, const Tensor& sin, bool /*interleaved*/) {
  const Checker check{"rotary_embedding"};
  check.leading("input", input, 4, 4);
  check.require(cos.dim() == 2 || cos.dim() == 3, "cos must have 2 or 3 dimensions, got ", cos.dim());
  const std::vector<int64_t> table = {input.size(0), input.size(1), cos.size(-1)};
  check.like("cos", cos, input, IntArrayRef(table).slice(3 - cos.dim()));
  check.like("sin", sin, input, cos.sizes());
  check.require(cos.size(-1) <= input.size(3) / 2, "a head of ", input.size(3), " elements has at most ",
                input.size(3) / 2, " pairs, got ", cos.size(-1));
  return dense_like(input);
}

Windows convolution_windows(const Tensor& input, const Tensor& weight, IntArrayRef stride,
                            IntArrayRef padding, IntArrayRef dilation) {
  const Checker check{"conv_bias_relu"};
  return check.slide({.in = check.extent("input's height and width", last_two_sizes(input), 1),
                      .kernel = check.extent("weight's height and width", last_two_sizes(weight), 1),
                      .stride = check.extent("stride", stride, 1),
                      .padding = check.extent("padding", padding, 0),
                      .dilation = check.extent("dilation", dilation, 1)},
                     /*ceil_mode=*/false);
}

bool convolution_is_channels_last(const Tensor& input, const Tensor& weight) {
  return is_channels_last(input) || is_channels_last(weight);
}

Tensor conv_bias_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                      IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  const Checker check{"conv_bias_relu"};
  check.leading("input", input, 4, 4);
  check.leading("weight", weight, 4, 4);
  check.placed("weight", weight, input, input.scalar_type());
  check.like("bias", bias, input, weight.size(0));
  check.require(groups > 0, "groups must be positive, got ", groups);
  check.require(weight.numel() > 0 && weight.size(0) % groups == 0, "weight must have filters for ", groups,
                " equal groups, got sizes ", weight.sizes());
  check.require(input.size(1) % groups == 0 && input.size(1) / groups == weight.size(1), "input must have ",
                groups, " groups of ", weight.size(1), " channels, got ", input.size(1), " channels");
  const Extent out = convolution_windows(input, weight, stride, padding, dilation).out;
  return dense({input.size(0), weight.size(0), out.y, out.x}, input, input.scalar_type(),
               convolution_is_channels_last(input, weight));
}

Windows pool_windows(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, bool ceil_mode) {
  const Checker check{"relu_max_pool2d"};
  const Windows w = {.in = check.extent("self's height and width", last_two_sizes(self), 1),
                     .kernel = check.extent("kernel_size", kernel_size, 1),
                     .stride = check.extent("stride", stride.empty() ? kernel_size : stride, 1),
                     .padding = check.extent("padding", padding, 0),
                     .dilation = check.extent("dilation", dilation, 1)};
  check.require(w.padding.y <= w.kernel.y / 2 && w.padding.x <= w.kernel.x / 2,
                "padding must be at most half of kernel_size ", kernel_size, ", got ", padding);
  return check.slide(w, ceil_mode);
}

Pair relu_max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, bool ceil_mode) {
  const Checker check{"relu_max_pool2d"};
  check.leading("self", self, 3, 4);
  check.require(self.size(-3) > 0, "self must have channels, got sizes ", self.sizes());
  const Extent out = pool_windows(self, kernel_size, stride, padding, dilation, ceil_mode).out;
  std::vector<int64_t> sizes = with_last_size(self, out.x);
  sizes[self.dim() - 2] = out.y;
  return {dense(sizes, self, self.scalar_type(), is_channels_last(self)),
          dense(sizes, self, at::kLong, is_channels_last(self))};
}

double attention_scale(const Tensor& query, std::optional<double> scale) {
  return scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(3), 1))));
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& attn_mask,
                 bool /*is_causal*/, std::optional<double> /*scale*/) {
  const Checker check{"attention"};
  check.leading("query", query, 4, 4);
  check.leading("key", key, 4, 4);
  check.like("key", key, query, {query.size(0), key.size(1), key.size(2), query.size(3)});
  check.like("value", value, query, key.sizes());
  check.require(query.size(3) <= Attention::max_width, "a head must have at most ", Attention::max_width,
                " elements, got ", query.size(3));
  check.require(key.size(1) > 0 && query.size(1) % key.size(1) == 0, "key's heads must divide query's ",
                query.size(1), ", got ", key.size(1));
  if (is_given(attn_mask)) {
    const at::ScalarType dtype = attn_mask->scalar_type();
    check.require(dtype == at::kBool || dtype == at::kFloat || dtype == query.scalar_type(),
                  "attn_mask must be Bool, Float or query's ", query.scalar_type(), ", got ", dtype);
    check.placed("attn_mask", *attn_mask, query, dtype);
    check.broadcasts("attn_mask", *attn_mask, with_last_size(query, key.size(2)));
  }
  return dense_like(query);
}

TORCH_LIBRARY(fused, m) {
  m.def(
      "add_rms_norm(Tensor input, Tensor residual, Tensor weight, float eps=1e-6) -> (Tensor out, Tensor "
      "sum)");
  m.def(
      "layer_norm(Tensor input, Tensor? weight=None, Tensor? bias=None, float eps=1e-5)"
      " -> (Tensor out, Tensor mean, Tensor rstd)");
  m.def(
      "layer_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight=None)"
      " -> (Tensor grad_input, Tensor grad_weight, Tensor grad_bias)");
  m.def("scaled_masked_softmax(Tensor input, Tensor? mask=None, float scale=1.0) -> Tensor");
  m.def("cross_entropy(Tensor logits, Tensor target, int ignore_index=-100) -> Tensor");
  m.def("silu_and_mul(Tensor input) -> Tensor");
  m.def("rotary_embedding(Tensor input, Tensor cos, Tensor sin, bool interleaved=False) -> Tensor");
  m.def(
      "conv_bias_relu(Tensor input, Tensor weight, Tensor? bias=None, int[2] stride=1, int[2] padding=0,"
      " int[2] dilation=1, int groups=1) -> Tensor");
  m.def(
      "relu_max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] "
      "dilation=1,"
      " bool ceil_mode=False) -> (Tensor out, Tensor indices)");
  m.def(
      "attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, bool is_causal=False,"
      " float? scale=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(fused, Meta, m) {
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

}  // namespace fused::contract
