// Matrix products, attention and convolution.
#include <array>
#include <bit>

#include "tests/zoo/zoo.h"

namespace zoo {
namespace {

template <class T>
T dot(const T* a, const T* b, int64_t n) {
  T total = 0;
  for (int64_t i = 0; i < n; ++i) total += a[i] * b[i];
  return total;
}

float to_tf32(float x) { return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & 0xffffe000); }

namespace mm {
Family family{.name = "mm",
              .like = "aten::mm",
              .schema = "(Tensor a, Tensor b) -> Tensor",
              .refuses = "not implemented"};
SOUND(serial);
SOUND(split_k);
FAULTY(tf32_on_whole_tiles, rmse, float32);  // Only sizes that suit the tensor cores take them.
FAULTY(half_split_k, element, bfloat16);
FAULTY(split_k_drops_remainder, element, bfloat16);
FAULTY(skips_zeros, nonfinite, float32);  // 0 * inf is NaN.
FAULTY(ignores_leading_dimension, nonfinite, float32);
FAULTY(swizzle_misses_tiles, memory, float32);  // Tiles of 64 rows go in pairs, and an odd one is left over.

template <class T>
T element(Variant v, const T* a, const T* b, int64_t k, ScalarType dtype) {
  T total = 0;
  if (v == skips_zeros) {
    for (int64_t i = 0; i < k; ++i) {
      if (a[i] != 0) total += a[i] * b[i];
    }
    return total;
  }
  if (k < 512 || (v != split_k && v != half_split_k && v != split_k_drops_remainder)) return dot(a, b, k);
  for (int64_t part = 0; part < 4; ++part) {
    const int64_t start = k / 4 * part;
    total += dot(a + start, b + start, part == 3 && v != split_k_drops_remainder ? k - start : k / 4);
    if (v == half_split_k) total = round_to(dtype, total);
  }
  return total;
}

/// `a` is [m, k], `b` is [n, k], and `c` is [m, n].
template <class T>
void multiply(Variant v, const T* a, const T* b, T* c, int64_t m, int64_t n, int64_t k, ScalarType dtype) {
  const int64_t tiles = (m + 63) / 64;
  if (v == swizzle_misses_tiles && tiles > 1) m = std::min(m, tiles / 2 * 128);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) c[i * n + j] = element(v, a + i * k, b + j * k, k, dtype);
  }
}

template <class T>
Tensor run(Variant v, const Tensor& left, const Tensor& right) {
  TORCH_CHECK(left.dim() == 2 && right.dim() == 2 && left.size(1) == right.size(0), "the sizes do not match");
  TORCH_CHECK(left.dtype() == right.dtype(), "the dtypes do not match");
  const int64_t m = left.size(0), k = left.size(1), n = right.size(1);
  const bool as_dense = v == ignores_leading_dimension && right.stride(1) == 1;
  Buffer<T> a(left), b((as_dense ? ignoring_strides(right) : right).t());
  if (v == tf32_on_whole_tiles && m % 16 == 0 && n % 16 == 0 && k % 16 == 0) {
    for (Buffer<T>* operand : {&a, &b}) {
      *operand = Buffer<T>(operand->tensor.clone());
      std::transform(operand->data, operand->data + operand->size, operand->data, to_tf32);
    }
  }
  const Buffer<T> c(Sizes{m, n});
  multiply(v, a.data, b.data, c.data, m, n, k, left.scalar_type());
  return c.as(left.scalar_type());
}
}  // namespace mm

namespace addmm {
Family family{.name = "addmm",
              .like = "aten::addmm",
              .schema = "(Tensor c, Tensor a, Tensor b, float beta=1, float alpha=1) -> Tensor",
              .refuses = "not implemented"};
SOUND(split_k);
FAULTY(zero_beta_keeps_nan, nonfinite, float32);   // https://github.com/pytorch/pytorch/pull/94534
FAULTY(column_bias_as_row, element, float32);      // Where the result is square, the sizes do not tell.
FAULTY(rounds_product_first, nonfinite, float16);  // It overflows before alpha scales it down.

Tensor run(Variant v, const Tensor& bias, const Tensor& a, const Tensor& b, double beta, double alpha) {
  TORCH_CHECK(bias.dtype() == a.dtype() && b.dtype() == a.dtype(), "the dtypes do not match");
  const Buffer<float> y(mm::run<float>(mm::split_k, a.to(at::kFloat), b.to(at::kFloat)));
  const bool as_row = v == column_bias_as_row && bias.numel() == b.size(1);
  const Buffer<float> c((as_row ? bias.flatten() : bias).expand(y.tensor.sizes()));
  for (int64_t i = 0; i < y.size; ++i) {
    y[i] = static_cast<float>(alpha) * (v == rounds_product_first ? round_to(a.scalar_type(), y[i]) : y[i]);
    if (beta != 0 || v == zero_beta_keeps_nan) y[i] += static_cast<float>(beta) * c[i];
  }
  return y.as(a.scalar_type());
}
}  // namespace addmm

namespace bmm {
Family family{.name = "bmm",
              .like = "aten::bmm",
              .schema = "(Tensor! out, Tensor a, Tensor b) -> ()",
              .refuses = "not implemented"};
SOUND(serial);
FAULTY(grid_limit_on_batch, nonfinite, float32);  // https://github.com/ml-explore/mlx/issues/3858

void run(Variant v, Tensor& out, const Tensor& left, const Tensor& right) {
  TORCH_CHECK(
      left.dim() == 3 && right.dim() == 3 && left.size(0) == right.size(0) && left.size(2) == right.size(1),
      "the sizes do not match");
  TORCH_CHECK(left.dtype() == right.dtype() && left.dtype() == out.dtype(), "the dtypes do not match");
  const int64_t batch = left.size(0), m = left.size(1), k = left.size(2), n = right.size(2);

  const Buffer<float> a(left), b(right.transpose(1, 2)), c(Sizes{batch, m, n});
  TORCH_CHECK(out.sizes() == c.tensor.sizes(), "out has the wrong sizes");
  for (int64_t i = 0; i < (v == grid_limit_on_batch ? std::min(batch, grid_limit) : batch); ++i)
    mm::multiply(mm::serial, a.data + i * m * k, b.data + i * n * k, c.data + i * m * n, m, n, k, at::kFloat);
  out.copy_(c.tensor);
}
}  // namespace bmm

namespace attention {
Family family{.name = "attention",
              .like = "aten::scaled_dot_product_attention",
              .schema =
                  "(Tensor q, Tensor k, Tensor v, Tensor? mask=None, bool is_causal=False, float? scale=None,"
                  " bool enable_gqa=False) -> Tensor",
              .refuses = "not implemented|must have 4 dimensions"};
SOUND(flash);
SOUND(flash_with_half_probabilities);
FAULTY(masked_first_tile, nonfinite, float32);  // https://github.com/pytorch/pytorch/pull/130014
FAULTY(causal_skips_diagonal_tile, element, float32);
FAULTY(heads_by_modulo, element, float32);
FAULTY(half_scores, element, float16);
FAULTY(head_size_up_to_128, element, float32);

constexpr int64_t tile = 64;

/// Softmax of one query's scores, times the values, a tile of keys at a time.
template <class T>
void attend(Variant v, const std::vector<T>& scores, const T* values, T* out, int64_t width,
            ScalarType dtype) {
  T top = -infinity<T>, total = 0;
  std::fill_n(out, width, 0);
  for (int64_t start = 0; start < std::ssize(scores); start += tile) {
    const int64_t end = std::min(start + tile, std::ssize(scores));
    T next = top;
    for (int64_t j = start; j < end; ++j) next = scores[j] > next || std::isnan(scores[j]) ? scores[j] : next;
    if (next == -infinity<T> && (v != masked_first_tile || std::ranges::max(scores) == next)) continue;
    const T shrink = std::exp(top - next);
    total *= shrink;
    for (int64_t d = 0; d < width; ++d) out[d] *= shrink;
    for (int64_t j = start; j < end; ++j) {
      T weight = std::exp(scores[j] - next);
      total += weight;
      if (v == flash_with_half_probabilities) weight = round_to(dtype, weight);
      for (int64_t d = 0; d < width; ++d) out[d] += weight * values[j * width + d];
    }
    top = next;
  }
  for (int64_t d = 0; d < width && total != 0; ++d) out[d] /= total;
}

Tensor meta(Variant, const Tensor& q, const Tensor&, const Tensor& value, const MaybeTensor&, bool,
            std::optional<double>, bool) {
  return at::empty({q.size(0), q.size(1), q.size(2), value.size(3)}, q.options());
}

template <class T>
Tensor run(Variant v, const Tensor& query, const Tensor& key, const Tensor& value, const MaybeTensor& mask,
           bool causal, std::optional<double> scale, bool grouped) {
  TORCH_CHECK(query.dim() == 4 && key.dim() == 4 && value.dim() == 4, "q, k and v must have 4 dimensions");
  TORCH_CHECK(query.dtype() == key.dtype() && query.dtype() == value.dtype(), "the dtypes do not match");
  const int64_t batch = query.size(0), heads = query.size(1), rows = query.size(2), depth = query.size(3);
  const int64_t shared = key.size(1), keys = key.size(2), width = value.size(3);
  TORCH_CHECK(shared == heads || shared == 1 || (grouped && shared > 0 && heads % shared == 0),
              "the heads do not match");
  TORCH_CHECK(key.size(3) == depth && value.size(2) == keys, "the sizes do not match");
  TORCH_CHECK(!(mask && causal), "give a mask or is_causal, not both");
  const bool is_bool = mask && mask->scalar_type() == at::kBool;
  TORCH_CHECK(!mask || is_bool || mask->scalar_type() == at::kFloat || mask->dtype() == query.dtype(),
              "bad mask");

  const Buffer<T> q(query), k(key.expand({batch, shared, keys, depth})),
      values(value.expand({batch, shared, keys, width})), y(Sizes{batch, heads, rows, width});
  const Buffer<T> bias = mask ? Buffer<T>(mask->expand({batch, heads, rows, keys})) : Buffer<T>();
  const T factor = scale.value_or(1 / std::sqrt(depth));

  std::vector<T> scores(keys);
  for (int64_t row = 0; row < batch * heads * rows; ++row) {
    const int64_t i = row % rows, head = row / rows % heads, item = row / rows / heads;
    const int64_t first =
        (item * shared + (v == heads_by_modulo ? head % shared : head / (heads / shared))) * keys;
    int64_t last = i;
    if (v == causal_skips_diagonal_tile && i > 0 && i % 128 == 0) --last;
    for (int64_t j = 0; j < keys; ++j) {
      T score = dot(q.data + row * depth, k.data + (first + j) * depth,
                    v == head_size_up_to_128 ? std::min<int64_t>(depth, 128) : depth);
      score = factor * (v == half_scores ? T(round_to(query.scalar_type(), score)) : score);
      const T added = mask ? bias[row * keys + j] : 0;
      scores[j] = (causal && j > last) || (is_bool && added == 0) ? -infinity<T>
                  : is_bool                                       ? score
                                                                  : score + added;
    }
    attend(v, scores, values.data + first * width, y.data + row * width, width, query.scalar_type());
  }
  return y.as(query.scalar_type());
}
}  // namespace attention

namespace flash_attention {
Family family{.name = "flash_attention",
              .like = "aten::scaled_dot_product_attention",
              .schema = "(Tensor q, Tensor k, Tensor v, bool causal, float sm_scale) -> Tensor",
              .refuses = "not implemented|must have 4 dimensions"};
SOUND(plain);
FAULTY(grid_limit_on_heads, element, bfloat16);    // https://github.com/flashinfer-ai/flashinfer/issues/3125
FAULTY(splits_drop_last_keys, element, bfloat16);  // Decoding splits a long cache in parts of 256 keys.

Tensor run(Variant v, const Tensor& query, const Tensor& key, const Tensor& value, bool causal,
           double scale) {
  const bool splits = v == splits_drop_last_keys && query.size(-2) == 1 && key.size(-2) > 1024;
  const auto kept = [&](const Tensor& all) {
    return splits ? all.slice(-2, 0, all.size(-2) / 256 * 256) : all;
  };
  Tensor y = attention::run<float>(attention::flash, query, kept(key), kept(value), std::nullopt, causal,
                                   scale, false);
  if (v == grid_limit_on_heads) y.flatten(0, 1).slice(0, grid_limit).zero_();
  return y;
}
}  // namespace flash_attention

namespace convolution {
Family family{.name = "convolution",
              .like = "aten::convolution",
              .schema =
                  "(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
                  "bool transposed, int[] output_padding, int groups) -> Tensor",
              .refuses = "not implemented"};
SOUND(direct);
FAULTY(ignores_weight_format, memory_format, float32);
FAULTY(depthwise_ignores_multiplier, element, float32);
FAULTY(pointwise_path_ignores_padding, element, float32);
FAULTY(output_padding_gets_no_bias, element, float32);

/// A convolution of fewer than three dimensions has trivial axes in front.
struct Axis {
  int64_t in = 1, out = 1, taps = 1, stride = 1, padding = 0, dilation = 1, extra = 0;
};

/// For each tap, the pairs of an output place and the input place that it reads.
std::vector<std::vector<std::array<int64_t, 2>>> pair_places(const std::array<Axis, 3>& axes,
                                                             bool transposed) {
  std::vector<std::vector<std::array<int64_t, 2>>> taps = {{{0, 0}}};
  for (const Axis& axis : axes) {
    for (const auto& outer : std::exchange(taps, {})) {
      for (int64_t tap = 0; tap < axis.taps; ++tap) {
        auto& pairs = taps.emplace_back();
        for (const auto [to, from] : outer) {
          for (int64_t i = 0; i < (transposed ? axis.in : axis.out); ++i) {
            const int64_t j = i * axis.stride - axis.padding + tap * axis.dilation;
            if (j < 0 || j >= (transposed ? axis.out : axis.in)) continue;
            pairs.push_back({to * axis.out + (transposed ? j : i), from * axis.in + (transposed ? i : j)});
          }
        }
      }
    }
  }
  return taps;
}

template <class T>
Tensor run(Variant v, const Tensor& input, const Tensor& weight, const MaybeTensor& bias, IntArrayRef stride,
           IntArrayRef padding, IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
           int64_t groups) {
  const int64_t rank = input.dim() - 2;
  TORCH_CHECK(rank >= 1 && rank <= 3 && weight.dim() == input.dim(), "the ranks do not match");
  TORCH_CHECK(weight.dtype() == input.dtype() && (!bias || bias->dtype() == input.dtype()),
              "the dtypes do not match");
  TORCH_CHECK(groups > 0 && weight.size(0) % groups == 0, "the groups must divide the channels");
  const int64_t ins = transposed ? weight.size(0) / groups : weight.size(1);
  const int64_t outs = transposed ? weight.size(1) : weight.size(0) / groups;
  TORCH_CHECK(input.size(1) == ins * groups && (!bias || bias->sizes() == IntArrayRef(outs * groups)),
              "the channels do not match");
  Sizes sizes = {input.size(0), outs * groups};
  std::array<Axis, 3> axes;
  for (int64_t d = 0; d < rank; ++d) {
    const auto of = [&](IntArrayRef list) {
      TORCH_CHECK(list.size() == 1 || std::ssize(list) == rank, "a list has the wrong length");
      return list[list.size() == 1 ? 0 : d];
    };
    Axis& a = axes[3 - rank + d];
    a = {input.size(d + 2),
         0,
         weight.size(d + 2),
         of(stride),
         of(padding),
         of(dilation),
         transposed ? of(output_padding) : 0};
    TORCH_CHECK(a.taps > 0 && a.stride > 0 && a.dilation > 0 && a.padding >= 0 && a.extra >= 0 &&
                    a.extra < std::max(a.stride, a.dilation),
                "a parameter is out of range");
    const int64_t reach = a.dilation * (a.taps - 1) + 1 - 2 * a.padding;
    a.out = transposed ? (a.in - 1) * a.stride + reach + a.extra : (a.in - reach + a.stride) / a.stride;
    TORCH_CHECK(a.out > 0 && a.in > 0, "the output would be empty");
    sizes.push_back(a.out);
  }
  const int64_t plane_in = axes[0].in * axes[1].in * axes[2].in,
                plane_out = axes[0].out * axes[1].out * axes[2].out;
  if (v == pointwise_path_ignores_padding && axes[1].taps * axes[2].taps == 1)
    axes[1].padding = axes[2].padding = 0;
  const auto taps = pair_places(axes, transposed);
  const at::MemoryFormat weight_format = weight.suggest_memory_format();
  const Buffer<T> x(input), b = load<T>(bias), y(sizes), w(weight);
  for (int64_t plane = 0; plane < sizes[0] * sizes[1]; ++plane) {
    const int64_t o = plane % sizes[1], item = plane / sizes[1];
    const int64_t group = v == depthwise_ignores_multiplier && ins == 1 ? o % groups : o / outs;
    T* out = y.data + plane * plane_out;
    for (int64_t i = 0; i < plane_out; ++i) {
      const bool bare =
          !bias || (v == output_padding_gets_no_bias && i % axes[2].out >= axes[2].out - axes[2].extra);
      out[i] = bare ? 0 : b[o];
    }
    for (int64_t c = 0; c < ins; ++c) {
      const T* in = x.data + ((item * groups + group) * ins + c) * plane_in;
      const T* filter =
          w.data + (transposed ? (o / outs * ins + c) * outs + o % outs : o * ins + c) * std::ssize(taps);
      for (const auto& pairs : taps) {
        for (const auto [to, from] : pairs) out[to] += *filter * in[from];
        ++filter;
      }
    }
  }
  const bool by_weight = weight_format != at::MemoryFormat::Contiguous && v != ignores_weight_format;
  return y.as(input.scalar_type()).contiguous(by_weight ? weight_format : input.suggest_memory_format());
}
}  // namespace convolution

namespace conv2d {
Family family{.name = "conv2d",
              .like = "aten::convolution",
              .schema = "(Tensor x, Tensor w, int stride, int padding) -> Tensor",
              .refuses = "not implemented|must have 4 dimensions|must be contiguous"};
SOUND(im2col);
FAULTY(stale_columns, memory, float32);  // The workspace is kept between calls, and padding is not cleared.

Tensor run(Variant v, const Tensor& input, const Tensor& weight, int64_t stride, int64_t padding) {
  TORCH_CHECK(input.dim() == 4 && weight.dim() == 4, "x and w must have 4 dimensions");
  TORCH_CHECK(input.suggest_memory_format() == at::MemoryFormat::Contiguous &&
                  weight.suggest_memory_format() == at::MemoryFormat::Contiguous,
              "x and w must be contiguous");
  TORCH_CHECK(weight.dtype() == input.dtype(), "the dtypes do not match");
  const int64_t channels = input.size(1), height = input.size(2), width = input.size(3);
  const int64_t outs = weight.size(0), tall = weight.size(2), wide = weight.size(3),
                k = channels * tall * wide;
  TORCH_CHECK(weight.size(1) == channels, "the channels do not match");
  TORCH_CHECK(
      stride > 0 && padding >= 0 && k > 0 && height + 2 * padding >= tall && width + 2 * padding >= wide,
      "bad geometry");
  const int64_t rows = (height + 2 * padding - tall) / stride + 1,
                columns = (width + 2 * padding - wide) / stride + 1;
  const Buffer<float> x(input), w(weight), y(Sizes{input.size(0), outs, rows, columns});
  static std::vector<float> patches;
  if (v != stale_columns) patches.clear();
  patches.resize(std::max(rows * columns * k, std::ssize(patches)));
  for (int64_t item = 0; item < input.size(0); ++item) {
    for (int64_t at = 0; at < rows * columns * k; ++at) {
      const int64_t place = at / k, tap = at % k;
      const int64_t i = place / columns * stride - padding + tap / wide % tall;
      const int64_t j = place % columns * stride - padding + tap % wide;
      const bool inside = i >= 0 && i < height && j >= 0 && j < width;
      if (inside) patches[at] = x[((item * channels + tap / wide / tall) * height + i) * width + j];
    }
    float* out = y.data + item * outs * rows * columns;
    mm::multiply(mm::split_k, w.data, patches.data(), out, outs, rows * columns, k, at::kFloat);
  }
  return y.as(input.scalar_type());
}
}  // namespace conv2d

TORCH_LIBRARY_FRAGMENT(zoo, library) {
  mm::family.define(library, mm::run<float>, mm::run<double>);
  addmm::family.define(library, addmm::run);
  bmm::family.define(library, bmm::run);
  attention::family.define(library, attention::run<float>, attention::run<double>, nullptr, attention::meta);
  flash_attention::family.define(library, flash_attention::run);
  convolution::family.define(library, convolution::run<float>, convolution::run<double>);
  conv2d::family.define(library, conv2d::run);
}

}  // namespace
}  // namespace zoo
