// The kernels of the example specs. Each has a variant, NAME_faulty, with one bug of a kind found in real
// kernels. They compute in float32, and use ATen's copies to handle strides and dtypes.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace {

using at::Tensor;

Tensor dense_floats(const Tensor& tensor) {
  return tensor.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
}

/// The bug: the sum of squares omits the elements after the last full vector of 8.
template <bool faulty>
void fused_add_rms_norm(const Tensor& input, const Tensor& residual, const Tensor& weight, double eps) {
  const Tensor sum = dense_floats(input).add_(dense_floats(residual));
  residual.copy_(sum);
  const Tensor scales = dense_floats(weight);
  const int64_t hidden = input.size(1);
  for (int64_t token = 0; token < input.size(0); ++token) {
    float* row = sum.data_ptr<float>() + token * hidden;
    float squares = 0;
    for (int64_t i = 0; i < (faulty && hidden > 8 ? hidden / 8 * 8 : hidden); ++i) squares += row[i] * row[i];
    const float factor = 1 / std::sqrt(squares / static_cast<float>(hidden) + static_cast<float>(eps));
    for (int64_t i = 0; i < hidden; ++i) row[i] *= factor * scales.data_ptr<float>()[i];
  }
  input.copy_(sum);
}

/// The bug: a padding token is not skipped, and lands in the first slot.
template <bool faulty>
void paged_cache_write(const Tensor& key, const Tensor& value, const Tensor& key_cache,
                       const Tensor& value_cache, const Tensor& slot_mapping) {
  const int64_t block_size = key_cache.size(1);
  for (int64_t token = 0; token < key.size(0); ++token) {
    int64_t slot = slot_mapping.accessor<int64_t, 1>()[token];
    if (slot < 0 && !faulty) continue;
    slot = std::max<int64_t>(slot, 0);
    key_cache[slot / block_size][slot % block_size].copy_(key[token]);
    value_cache[slot / block_size][slot % block_size].copy_(value[token]);
  }
}

/// The bug: query heads cycle through the key heads, but each key head should serve consecutive query heads.
template <bool faulty>
Tensor varlen_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& cu_seqlens,
                        int64_t /*max_seqlen*/, double scale, bool causal) {
  const Tensor queries = dense_floats(q);
  const Tensor keys = dense_floats(k);
  const Tensor values = dense_floats(v);
  const Tensor out = queries.new_zeros(q.sizes());
  const int64_t heads = q.size(1);
  const int64_t kv_heads = k.size(1);
  const int64_t width = q.size(2);
  const auto row = [width](const Tensor& tensor, int64_t token, int64_t head) {
    return tensor.data_ptr<float>() + (token * tensor.size(1) + head) * width;
  };
  const auto starts = cu_seqlens.accessor<int32_t, 1>();
  for (int64_t sequence = 0; sequence + 1 < starts.size(0); ++sequence) {
    for (int64_t token = starts[sequence]; token < starts[sequence + 1]; ++token) {
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t kv_head = faulty ? head % kv_heads : head / (heads / kv_heads);
        const float* query = row(queries, token, head);
        float* result = row(out, token, head);
        // The online softmax: what has been summed is scaled down whenever the maximum grows.
        float highest = -INFINITY;
        float total = 0;
        for (int64_t other = starts[sequence]; other < (causal ? token + 1 : starts[sequence + 1]); ++other) {
          const float* key = row(keys, other, kv_head);
          const float* value = row(values, other, kv_head);
          float score = 0;
          for (int64_t i = 0; i < width; ++i) score += query[i] * key[i];
          score *= static_cast<float>(scale);
          const float shrink = std::exp(std::min(highest - score, 0.0F));
          highest = std::max(highest, score);
          const float weight = std::exp(score - highest);
          total = total * shrink + weight;
          for (int64_t i = 0; i < width; ++i) result[i] = result[i] * shrink + weight * value[i];
        }
        for (int64_t i = 0; i < width; ++i) result[i] /= total;
      }
    }
  }
  return out.to(q.scalar_type());
}

/// The bug: the quotient is rounded to the input's dtype before float8, which moves a few elements by one
/// step.
template <bool faulty>
std::tuple<Tensor, Tensor> per_token_fp8_quant(const Tensor& input) {
  const Tensor values = dense_floats(input);
  const Tensor scale = values.abs().amax(-1, /*keepdim=*/true).div(448).clamp_min(1e-12);
  const Tensor scaled = values.mul(scale.reciprocal());
  return {(faulty ? scaled.to(input.scalar_type()) : scaled).clamp(-448, 448).to(at::kFloat8_e4m3fn), scale};
}

template <bool faulty>
void define(torch::Library& library, const std::string& suffix) {
  const auto add = [&](const std::string& name, const std::string& signature, auto kernel) {
    library.def((name + suffix + signature).c_str(), torch::dispatch(c10::DispatchKey::CPU, kernel));
  };
  add("fused_add_rms_norm", "(Tensor(a!) input, Tensor(b!) residual, Tensor weight, float eps) -> ()",
      &fused_add_rms_norm<faulty>);
  add("paged_cache_write",
      "(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, Tensor slot_mapping) -> ()",
      &paged_cache_write<faulty>);
  add("varlen_attention",
      "(Tensor q, Tensor k, Tensor v, Tensor cu_seqlens, int max_seqlen, float scale, bool causal) -> Tensor",
      &varlen_attention<faulty>);
  add("per_token_fp8_quant", "(Tensor input) -> (Tensor, Tensor)", &per_token_fp8_quant<faulty>);
}

}  // namespace

TORCH_LIBRARY(examples, library) {
  define<false>(library, "");
  define<true>(library, "_faulty");
}
