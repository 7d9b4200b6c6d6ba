#include "reference/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "reference/matmul.h"

namespace crossref::reference {
namespace {

bool is_set(const Args& args, std::string_view flag) { return args.has(flag) && args.flag(flag); }

Shape batch_of(const Array& array) { return {array.sizes.begin(), array.sizes.end() - 2}; }
int64_t rows_of(const Array& array) { return array.sizes[array.rank() - 2]; }

Array with_batch(const Array& array, Shape batch) {
  batch.insert(batch.end(), array.sizes.end() - 2, array.sizes.end());
  return broadcast_to(array, batch);
}

Array transposed(const Array& array) {
  Shape order(array.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[array.rank() - 1], order[array.rank() - 2]);
  return permuted(array, order);
}

/// Repeats the heads of a key or value for grouped-query attention. Each serves several consecutive query
/// heads.
Array with_heads_of(const Array& query, const Array& shared) {
  require(query.rank() >= 3 && shared.rank() >= 3, "grouped heads need at least 3 dimensions");
  const int64_t dim = shared.rank() - 3;
  const int64_t heads = query.sizes[query.rank() - 3];
  if (shared.sizes[dim] == heads) return shared;
  require(shared.sizes[dim] > 0 && heads % shared.sizes[dim] == 0,
          "the {} heads of a key or value must divide the query's {}", shared.sizes[dim], heads);
  Shape sizes = shared.sizes;
  Shape strides = contiguous_strides(sizes);
  sizes.insert(sizes.begin() + dim + 1, heads / shared.sizes[dim]);
  strides.insert(strides.begin() + dim + 1, 0);
  Array repeated = strided_copy(shared, sizes, strides);
  repeated.sizes = shared.sizes;
  repeated.sizes[dim] = heads;
  return repeated;
}

void validate(const Args& args) {
  const Array& q = args.tensor("query");
  const Array& k = args.tensor("key");
  const Array& v = args.tensor("value");
  require(q.dtype == k.dtype && q.dtype == v.dtype, "query, key and value must have one dtype");
  require(std::min({q.rank(), k.rank(), v.rank()}) >= 2,
          "query, key and value must have at least 2 dimensions");
  if (!is_floating(q.dtype)) throw Undefined(text("PyTorch has no attention for {}", name(q.dtype)));
  require(q.sizes.back() == k.sizes.back(), "query and key must have one width, got {} and {}",
          q.sizes.back(), k.sizes.back());
  require(rows_of(k) == rows_of(v), "key and value must have one length, got {} and {}", rows_of(k),
          rows_of(v));
  if (const Array* mask = args.optional_tensor("attn_mask")) {
    require(mask->dtype == DType::boolean || mask->dtype == DType::float32 || mask->dtype == q.dtype,
            "attn_mask must be bool, float32 or {}, got {}", name(q.dtype), name(mask->dtype));
    if (mask->rank() < 2) throw Undefined("some backends refuse a mask of fewer than 2 dimensions");
  }
  if (args.has("dropout_p") && args.number("dropout_p") != 0) throw Undefined("dropout is random");
}

/// Turns a row of scores into probabilities, and gives the largest score and the log of the shifted sum.
/// NaN or +inf anywhere makes all of them NaN. A row of -inf gives zeros.
std::pair<double, double> normalize(double* scores, int64_t count) {
  double top = -HUGE_VAL;
  for (int64_t j = 0; j < count; ++j) top = std::isnan(scores[j]) ? scores[j] : std::max(top, scores[j]);
  if (top == -HUGE_VAL) {
    std::fill_n(scores, count, 0.0);
    return {top, 0};
  }
  for (int64_t j = 0; j < count; ++j) scores[j] = std::exp(scores[j] - top);
  const auto sum = static_cast<double>(std::accumulate(scores, scores + count, 0.0L));
  for (int64_t j = 0; j < count; ++j) scores[j] /= sum;
  return {top, std::log(sum)};
}

double scale_of(const Args& args) {
  const auto width = static_cast<double>(std::max<int64_t>(args.tensor("query").sizes.back(), 1));
  return args.has("scale") ? args.number("scale") : 1 / std::sqrt(width);
}

/// What the masks add to each of the scores, which have these sizes.
class Bias {
 public:
  Bias(const Args& args, const Shape& sizes)
      : causal_(is_set(args, "is_causal")), queries_(sizes[sizes.size() - 2]), keys_(sizes.back()) {
    if (args.has("attn_mask")) mask_ = broadcast_to(args.tensor("attn_mask"), sizes);
  }

  double operator()(int64_t row, int64_t key) const {
    if (causal_ && key > row % queries_) return -HUGE_VAL;
    if (!mask_) return 0.0;
    if (mask_->dtype == DType::boolean) return mask_->whole[row * keys_ + key] != 0 ? 0.0 : -HUGE_VAL;
    return mask_->real[row * keys_ + key];
  }

 private:
  bool causal_;
  int64_t queries_;
  int64_t keys_;
  std::optional<Array> mask_;
};

struct Weights {
  Array probabilities;
  std::vector<bool> hidden;  ///< For each probability, whether its score is -inf.
  Shape unsure_rows;         ///< The rows that correct kernels may also fill with NaN.
  Output logsumexp;
};

Weights weigh(const Args& args, const Array& q, const Array& k) {
  Weights w{.probabilities = product(q, transposed(k))};
  const Shape& sizes = w.probabilities.sizes;
  const int64_t keys = sizes.back();
  const double scale = scale_of(args);
  const Bias bias(args, sizes);

  w.hidden.resize(w.probabilities.real.size());
  w.logsumexp.value = Array::zeros(promote(q.dtype, DType::float32), Shape(sizes.begin(), sizes.end() - 1));
  for (int64_t row = 0; row < std::ssize(w.logsumexp.value.real); ++row) {
    double* scores = w.probabilities.real.data() + row * keys;
    bool masks_nonfinite = false;
    bool all_masked = true;
    for (int64_t key = 0; key < keys; ++key) {
      const double added = bias(row, key);
      const bool masked = added == -HUGE_VAL;
      masks_nonfinite = masks_nonfinite || (masked && !std::isfinite(scores[key]));
      all_masked = all_masked && masked;
      scores[key] = masked ? added : scale * scores[key] + added;
      w.hidden[row * keys + key] = scores[key] == -HUGE_VAL;
    }
    const auto [top, log_sum] = normalize(scores, keys);
    const bool empty = top == -HUGE_VAL;
    // Adding -inf to a NaN or +inf score gives NaN, while skipping the masked key does not. Also, if the
    // inputs rather than the mask make all scores -inf, only some kernels treat the row as fully masked.
    const bool unsure = masks_nonfinite || (empty && !all_masked);
    if (unsure) w.unsure_rows.push_back(row);
    // The log of an empty sum is -inf, but PyTorch stores 0. The log of an infinite sum may be +inf or NaN.
    w.logsumexp.value.real[row] = empty ? 0 : top + log_sum;
    if (unsure || std::isinf(top)) w.logsumexp.allow(row, Leeway::nonfinite);
    // The sum is at least 1 and is rounded before its logarithm is taken, however small the result.
    w.logsumexp.cancels.push_back(std::isfinite(log_sum) ? 1 + log_sum : 0);
  }
  return w;
}

/// Multiplies the probabilities by the values. A non-finite value must reach the rows that attend to it. In
/// any other row, a correct kernel may multiply it by a masked or underflowed probability of zero, and get
/// NaN.
Output mix(const Weights& w, const Array& v) {
  Array finite = v;
  std::ranges::replace_if(finite.real, [](double value) { return !std::isfinite(value); }, 0.0);
  Output y{.value = product(w.probabilities, finite)};
  const int64_t queries = rows_of(y.value);
  const int64_t keys = rows_of(v);
  const int64_t width = v.sizes.back();
  for (int64_t i = 0; i < std::ssize(v.real); ++i) {
    if (std::isfinite(v.real[i])) continue;
    const int64_t head = i / (keys * width);
    for (int64_t row = head * queries; row < (head + 1) * queries; ++row) {
      y.allow(row * width + i % width, Leeway::nonfinite);
      if (!w.hidden[row * keys + i / width % keys]) y.value.real[row * width + i % width] += v.real[i];
    }
  }
  for (const int64_t row : w.unsure_rows) {
    for (int64_t column = 0; column < width; ++column) y.allow(row * width + column, Leeway::nonfinite);
  }
  return y;
}

Outputs attend(const Args& args, bool grouped) {
  const Array& q = args.tensor("query");
  const Array k = grouped ? with_heads_of(q, args.tensor("key")) : args.tensor("key");
  const Array v = grouped ? with_heads_of(q, args.tensor("value")) : args.tensor("value");
  const Shape batch = broadcast_sizes(broadcast_sizes(batch_of(q), batch_of(k)), batch_of(v));
  Weights weights = weigh(args, with_batch(q, batch), with_batch(k, batch));
  Output result = mix(weights, with_batch(v, batch));
  return outputs(std::move(result), std::move(weights.logsumexp));
}

void validate_flash(const Args& args) {
  const Array& q = args.tensor("query");
  const Array& k = args.tensor("key");
  const Array& v = args.tensor("value");
  require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4, "query, key and value must have 4 dimensions");
  require(v.sizes[3] == q.sizes[3], "value must have the query's width, {}, got {}", q.sizes[3], v.sizes[3]);
  require(args.number("dropout_p") == 0, "dropout is not supported");
  if (const Array* mask = args.optional_tensor("attn_mask")) {
    require(is_floating(mask->dtype) && (mask->rank() == 2 || mask->rank() == 4),
            "attn_mask must be floating and have 2 or 4 dimensions");
  }
  validate(args);
  if (k.sizes[0] != q.sizes[0] || v.sizes[0] != q.sizes[0])
    throw Undefined("the op does not broadcast batches");
}

/// One attention probability, as the backward pass uses it.
struct Share {
  double weight;
  bool is_zero;
  double underflow;  ///< The accumulator's smallest normal number divided by its unit roundoff.
};

/// Adds `share.weight * factor` times a row of `from` to a row of `sum`. Kernels may either skip a key whose
/// weight is zero or multiply by that zero, so they differ on NaN and infinities.
void add_row(Output& sum, int64_t to_row, double factor, const Array& from, int64_t from_row,
             const Share& share) {
  const int64_t width = from.sizes.back();
  for (int64_t i = 0; i < width; ++i) {
    const double whole = factor * from.real[from_row * width + i];
    const double term = share.weight * whole;
    if (!std::isfinite(term)) sum.allow(to_row * width + i, Leeway::nonfinite);
    if (share.is_zero) continue;
    sum.value.real[to_row * width + i] += term;
    if (std::isfinite(whole)) sum.cancels[to_row * width + i] += share.underflow * std::abs(whole);
  }
}

}  // namespace

Outputs scaled_dot_product_attention(const Args& args) {
  validate(args);
  Outputs results = attend(args, is_set(args, "enable_gqa"));
  results.pop_back();
  // PyTorch documents attn_mask together with is_causal as an error, but some of its backends apply both.
  results[0].may_raise = args.has("attn_mask") && is_set(args, "is_causal");
  return results;
}

Outputs flash_attention_for_cpu(const Args& args) {
  validate_flash(args);
  return attend(args, /*grouped=*/true);
}

Outputs flash_attention_for_cpu_backward(const Args& args) {
  // The forward op refuses dropout, so nothing says what its gradient would be.
  if (args.number("dropout_p") != 0) throw Undefined("dropout is not supported");
  validate_flash(args);
  const Array& q = args.tensor("query");
  const Array& k = args.tensor("key");
  const Array& v = args.tensor("value");
  const Array& out = args.tensor("out");
  const Array& incoming = args.tensor("grad_out");
  const Array& logsumexp = args.tensor("logsumexp");
  for (const Array* each : {&out, &incoming}) {
    require(each->sizes == q.sizes && each->dtype == q.dtype,
            "out and grad_out must have the query's sizes and dtype");
  }
  const Shape rows(q.sizes.begin(), q.sizes.end() - 1);
  require(logsumexp.sizes == rows && logsumexp.dtype == promote(q.dtype, DType::float32),
          "logsumexp must have the sizes and dtype that the forward op gives it");
  const Array scores = product(q, transposed(with_heads_of(q, k)));
  const Array grad_weights = product(incoming, transposed(with_heads_of(q, v)));
  const Bias bias(args, scores.sizes);
  const double scale = scale_of(args);
  const int64_t keys = rows_of(k);
  const int64_t width = q.sizes.back();
  Outputs grads =
      outputs(Array::zeros(q.dtype, q.sizes), Array::zeros(q.dtype, k.sizes), Array::zeros(q.dtype, v.sizes));
  for (Output& grad : grads) grad.cancels = grad.value.real;
  const double underflow = q.dtype == DType::float64 ? 0x1p-971 : 0x1p-102;
  for (int64_t row = 0; row < logsumexp.numel(); ++row) {
    const int64_t head = row / rows_of(q);
    const int64_t first_key = head / (q.sizes[1] / k.sizes[1]) * keys;
    const int64_t first_value = head / (q.sizes[1] / v.sizes[1]) * keys;
    double mean = 0;
    for (int64_t i = row * width; i < (row + 1) * width; ++i) mean += incoming.real[i] * out.real[i];
    for (int64_t key = 0; key < keys; ++key) {
      const double added = bias(row, key);
      const double score = scale * scores.real[row * keys + key] + added;
      const double weight = std::exp(score - logsumexp.real[row]);
      const double grad_score = scale * (grad_weights.real[row * keys + key] - mean);
      const Share share = {weight, added == -HUGE_VAL || score == -HUGE_VAL || weight == 0, underflow};
      add_row(grads[0], row, grad_score, k, first_key + key, share);
      add_row(grads[1], first_key + key, grad_score, q, row, share);
      add_row(grads[2], first_value + key, 1, incoming, row, share);
    }
  }
  return grads;
}

int64_t attention_terms(const Args& args) {
  const Array& k = args.tensor("key");
  return rows_of(k) + k.sizes.back();
}

}  // namespace crossref::reference
