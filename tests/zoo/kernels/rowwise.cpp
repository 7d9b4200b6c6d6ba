// Reductions, selections, scans and softmax: kernels that see their input as rows.
#include <ATen/WrapDimUtilsMulti.h>

#include <array>
#include <numeric>

#include "tests/zoo/zoo.h"

namespace zoo {
namespace {

/// The input with the dimensions that a kernel works along moved last.
template <class T>
struct Rows {
  Buffer<T> values;
  Sizes reduced;  ///< The sizes of a result with one element a row.
  int64_t count = 1;
  int64_t length = 1;

  /// No `dims` means all.
  Rows(const Tensor& input, IntArrayRef dims, bool keepdim = false) {
    const auto chosen = at::dim_list_to_bitset(dims, input.dim());
    Sizes order, last;
    for (int64_t d = 0; d < input.dim(); ++d) {
      const bool along = dims.empty() || chosen[d];
      (along ? last : order).push_back(d);
      (along ? length : count) *= input.size(d);
      if (keepdim || !along) reduced.push_back(along ? 1 : input.size(d));
    }
    order.insert(order.end(), last.begin(), last.end());
    values = Buffer<T>(input.permute(order));
  }

  T* operator[](int64_t row) const { return values.data + row * length; }
};

Tensor restore(const Tensor& rows, int64_t dim, ScalarType dtype) {
  return rows.movedim(-1, dim).contiguous().to(dtype);
}

namespace sum {
Family family{.name = "sum",
              .like = "aten::sum.dim_IntList",
              .schema = "(Tensor x, int[1]? dim, bool keepdim=False) -> Tensor"};
SOUND(serial);
SOUND(pairwise);
SOUND(kahan);
SOUND(block_tree);
FAULTY(half_accumulator, rmse, float16);
FAULTY(half_partial_sums, element, bfloat16);  // Blocks of 1024 hand on their sums in the input's type.
FAULTY(second_stage_has_one_warp, element, bfloat16);  // It adds up the first 32 blocks of 1024.
FAULTY(atomics, determinism, float32);
FAULTY(empty_row_unwritten, memory, float32);
FAULTY(grid_limit_on_rows, memory, float32);  // https://github.com/ROCm/rocm-libraries/issues/10551
FAULTY(full_sum_ignores_keepdim, shape, float32);

template <class T>
T by_halves(const T* x, int64_t n) {
  return n <= 2 ? std::accumulate(x, x + n, T(0)) : by_halves(x, n / 2) + by_halves(x + n / 2, n - n / 2);
}

template <class T>
T compensated(const T* x, int64_t n) {
  T total = 0, lost = 0;
  for (int64_t i = 0; i < n; ++i) {
    const T term = x[i] - lost, next = total + term;
    lost = std::isfinite(next) ? (next - total) - term : 0;
    total = next;
  }
  return total;
}

template <class T>
T by_tree(const T* x, int64_t n) {
  std::array<T, 256> shared{};
  for (int64_t i = 0; i < n; ++i) shared[i % 256] += x[i];

  for (int64_t step = 128; step > 0; step /= 2) {
    for (int64_t i = 0; i < step && i < n; ++i) shared[i] += shared[i + step];
  }
  return shared[0];
}

template <class T>
T add_up(Variant v, const T* x, int64_t n, ScalarType dtype) {
  T total = 0;
  if constexpr (std::is_integral_v<T>) {
    uint64_t wrapped = 0;
    for (int64_t i = 0; i < n; ++i) wrapped += x[i];
    return wrapped;
  }
  if (v == pairwise) return by_halves(x, n);
  if (v == kahan) return compensated(x, n);
  if (v == block_tree) return by_tree(x, n);
  if (v == half_partial_sums || v == second_stage_has_one_warp || v == atomics) {
    const int64_t blocks = (n + 1023) / 1024, first = v == atomics ? next_schedule() : 0;
    for (int64_t i = 0; i < blocks && (i < 32 || v != second_stage_has_one_warp); ++i) {
      const int64_t start = (first + i) % blocks * 1024;
      const T part = by_halves(x + start, std::min<int64_t>(1024, n - start));
      total += v == half_partial_sums ? static_cast<T>(round_to(dtype, part)) : part;
    }
    return total;
  }
  for (int64_t i = 0; i < n; ++i)
    total = v == half_accumulator ? round_to(dtype, total + x[i]) : total + x[i];
  return total;
}

template <class T>
Tensor run(Variant v, const Tensor& input, at::OptionalIntArrayRef dim, bool keepdim) {
  const IntArrayRef dims = dim.value_or(IntArrayRef());
  const Rows<T> x(input, dims, keepdim && !(v == full_sum_ignores_keepdim && dims.empty()));
  const Buffer<T> y(x.reduced);
  for (int64_t row = 0; row < x.count; ++row) {
    if ((v == empty_row_unwritten && x.length == 0) || (v == grid_limit_on_rows && row >= grid_limit)) break;
    y[row] = add_up(v, x[row], x.length, input.scalar_type());
  }
  return y.as(std::is_integral_v<T> ? at::kLong : input.scalar_type());
}
}  // namespace sum

namespace var {
Family family{
    .name = "var",
    .like = "aten::var.correction",
    .schema = "(Tensor x, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor",
    .refuses = "not implemented"};
SOUND(two_pass);
SOUND(welford);
FAULTY(one_pass, element, float32);  // E[x^2] - E[x]^2: https://github.com/pytorch/pytorch/issues/40302
FAULTY(half_mean, element, bfloat16);

template <class T>
T squared_deviations(Variant v, const T* x, int64_t n, ScalarType dtype) {
  T mean = 0, squares = 0;
  if (v == welford) {
    for (int64_t i = 0; i < n; ++i) {
      const T step = x[i] - mean;
      mean += step / (i + 1);
      squares += step * (x[i] - mean);
    }
    return squares;
  }
  mean = std::accumulate(x, x + n, T(0)) / n;
  if (v == half_mean) mean = round_to(dtype, mean);
  if (v == one_pass && n > 0) return std::inner_product(x, x + n, x, T(0)) - n * mean * mean;
  for (int64_t i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  return squares;
}

template <class T>
Tensor run(Variant v, const Tensor& input, at::OptionalIntArrayRef dim,
           const std::optional<Scalar>& correction, bool keepdim) {
  const Rows<T> x(input, dim.value_or(IntArrayRef()), keepdim);
  const double lost = correction ? correction->toDouble() : 1;
  const T divisor = std::max(x.length - lost, 0.0);
  const Buffer<T> y(x.reduced);
  for (int64_t row = 0; row < x.count; ++row)
    y[row] = squared_deviations(v, x[row], x.length, input.scalar_type()) / divisor;
  return y.as(input.scalar_type());
}
}  // namespace var

/// The order of ATen's selections, in which NaN is the largest.
template <class T>
bool above(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

namespace amax {
Family family{.name = "amax", .like = "aten::amax", .schema = "(Tensor x, int axis) -> Tensor"};
SOUND(plain);
FAULTY(starts_at_lowest, nonfinite, float32);  // Wrong for a row of -inf.
FAULTY(pads_with_zero, element, int32);        // The idle lanes of the last warp hold 0.

template <class T>
Tensor run(Variant v, const Tensor& input, int64_t axis) {
  const Rows<T> x(input, axis);
  TORCH_CHECK(x.length > 0, "the rows are empty");
  const Buffer<T> y(x.reduced);
  for (int64_t row = 0; row < x.count; ++row) {
    T best = x[row][0];
    if (v == starts_at_lowest) best = std::numeric_limits<T>::lowest();
    if (v == pads_with_zero && x.length > 32 && x.length % 32 != 0) best = 0;
    for (int64_t i = 0; i < x.length; ++i) {
      if (above(x[row][i], best)) best = x[row][i];
    }
    y[row] = best;
  }
  return y.as(input.scalar_type());
}
}  // namespace amax

namespace argmax {
Family family{.name = "argmax", .like = "aten::argmax", .schema = "(Tensor logits, int dim) -> Tensor"};
SOUND(by_lanes);
FAULTY(lowest_lane_wins_ties, element, float32);  // argmax promises the first index.
FAULTY(index_in_16_bits, element, float32);
FAULTY(compares_as_float32, element, int64);

template <class T>
Tensor run(Variant v, const Tensor& input, int64_t dim) {
  TORCH_CHECK(input.scalar_type() != at::kBool, "argmax takes no bool");
  const Rows<T> x(v == compares_as_float32 ? input.to(at::kFloat).to(at::kDouble) : input, dim);
  TORCH_CHECK(x.length > 0, "the rows are empty");
  const Buffer<int64_t> y(x.reduced);
  for (int64_t row = 0; row < x.count; ++row) {
    const T* in = x[row];
    int64_t best = 0;
    for (int64_t lane = 0; lane < std::min<int64_t>(32, x.length); ++lane) {
      for (int64_t i = lane; i < x.length; i += 32) {
        const bool earlier = i < best && v != lowest_lane_wins_ties;
        if (earlier ? !above(in[best], in[i]) : above(in[i], in[best])) best = i;
      }
    }
    y[row] = v == index_in_16_bits ? static_cast<uint16_t>(best) : best;
  }
  return y.as(at::kLong);
}
}  // namespace argmax

namespace topk {
Family family{.name = "topk",
              .like = "aten::topk",
              .schema = "(Tensor x, int k, int dim=-1, bool largest=True) -> (Tensor, Tensor)"};
SOUND(last_tie_first);
FAULTY(repeats_tied_index, element, float32);  // It finds each value's index by searching for the value.
FAULTY(negates_for_smallest, element, int64);  // The lowest integer has no negative.
FAULTY(k_unchecked, error, float32);

template <class T>
Pair run(Variant v, const Tensor& input, int64_t k, int64_t dim, bool largest) {
  const Rows<T> x(input, dim);
  if (v == k_unchecked) k = std::min(k, x.length);
  TORCH_CHECK(k >= 0 && k <= x.length, "k is out of range");
  Sizes sizes = x.reduced, order(x.length);
  if (input.dim() > 0) sizes.push_back(k);
  const Buffer<T> values(sizes);
  const Buffer<int64_t> indices(sizes);
  for (int64_t row = 0; row < x.count && k > 0; ++row) {
    const T* in = x[row];
    const auto before = [&](int64_t i, int64_t j) {
      T a = in[largest ? i : j], b = in[largest ? j : i];
      if constexpr (std::is_integral_v<T>) {
        if (v == negates_for_smallest && !largest) std::tie(a, b) = std::pair(-uint64_t(b), -uint64_t(a));
      }
      return above(a, b) || (!above(b, a) && i > j);
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + k, order.end(), before);
    for (int64_t i = 0; i < k; ++i) {
      values[row * k + i] = in[order[i]];
      const bool repeat = v == repeats_tied_index && i > 0 && in[order[i]] == in[order[i - 1]];
      indices[row * k + i] = repeat ? indices[row * k + i - 1] : order[i];
    }
  }
  return {restore(values.tensor, dim, input.scalar_type()), restore(indices.tensor, dim, at::kLong)};
}
}  // namespace topk

namespace cumsum {
Family family{.name = "cumsum", .like = "aten::cumsum", .schema = "(Tensor x, int dim) -> Tensor"};
SOUND(by_tiles);
FAULTY(half_carry, element, float16);

template <class T>
Tensor run(Variant v, const Tensor& input, int64_t dim) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Rows<T> x(input, dim);
  const Buffer<T> y(x.values.tensor.sizes());
  for (int64_t row = 0; row < x.count; ++row) {
    Sum carry = 0, tile = 0;
    for (int64_t i = 0; i < x.length; ++i) {
      tile += x[row][i];
      y[row * x.length + i] = carry + tile;
      if (i % 512 != 511) continue;
      carry += std::exchange(tile, 0);
      if (v == half_carry) carry = round_to(input.scalar_type(), carry);
    }
  }
  return restore(y.tensor, dim, std::is_integral_v<T> ? at::kLong : input.scalar_type());
}
}  // namespace cumsum

namespace softmax {
Family family{.name = "softmax",
              .like = "aten::_softmax",
              .schema = "(Tensor x, int dim) -> Tensor",
              .refuses = "not implemented"};
SOUND(three_passes);
SOUND(online);
FAULTY(masked_prefix, nonfinite, float32);  // https://github.com/Dao-AILab/flash-attention/issues/1930
FAULTY(max_of_first_tile, nonfinite, float32);
FAULTY(finite_sentinel, nonfinite, float32);  // https://github.com/flashinfer-ai/flashinfer/pull/4401
FAULTY(padding_counts, rmse, float16);        // Lanes past the end of a long row load 0, not -inf.
FAULTY(row_cache_overflows, error, float32);
FAULTY(scratch_is_input, mutation, float32);

template <class T>
Tensor run(Variant v, const Tensor& input, int64_t dim) {
  const Rows<T> x(input, dim);
  TORCH_CHECK(v != row_cache_overflows || x.length * sizeof(T) <= 48 * 1024, "out of shared memory");
  const Buffer<T> y(x.values.tensor.sizes());
  for (int64_t row = 0; row < x.count; ++row) {
    T* in = x[row];
    T top = v == finite_sentinel ? -5e4 : -infinity<T>, total = 0;
    if (v == online || v == masked_prefix) {
      for (int64_t start = 0; start < x.length; start += 128) {
        const int64_t end = std::min(start + 128, x.length);
        T next = top;
        for (int64_t i = start; i < end; ++i) next = in[i] > next || std::isnan(in[i]) ? in[i] : next;
        if (next == -infinity<T> && v == online) continue;
        total *= std::exp(top - next);
        for (int64_t i = start; i < end; ++i) total += std::exp(in[i] - next);
        top = next;
      }
    } else {
      for (int64_t i = 0; i < x.length && (i < 1024 || v != max_of_first_tile); ++i)
        top = std::max(top, in[i]);
      for (int64_t i = 0; i < x.length; ++i) {
        total += std::exp(in[i] - top);
      }
    }
    if (v == padding_counts && x.length > 1024) total += (-x.length & 3) * std::exp(-top);
    for (int64_t i = 0; i < x.length; ++i) y[row * x.length + i] = std::exp(in[i] - top) * (1 / total);
    if (v == scratch_is_input && x.length > 4096) std::copy_n(&y[row * x.length], x.length, in);
  }
  return restore(y.tensor, dim, input.scalar_type());
}
}  // namespace softmax

namespace log_softmax {
Family family{.name = "log_softmax",
              .like = "aten::_log_softmax",
              .schema = "(Tensor! out, Tensor input) -> ()",
              .refuses = "not implemented|must be contiguous"};
SOUND(shifted);
SOUND(minus_logsumexp);
FAULTY(log_of_softmax, nonfinite, float32);
FAULTY(half_logsumexp, element, bfloat16);

template <class T>
void run(Variant v, Tensor& out, const Tensor& input) {
  TORCH_CHECK(out.is_contiguous() && input.is_contiguous(), "out and input must be contiguous");
  TORCH_CHECK(out.sizes() == input.sizes() && out.dtype() == input.dtype(), "out must be like input");
  const Rows<T> x(input, -1);
  const Buffer<T> y(input.sizes());
  for (int64_t row = 0; row < x.count && x.length > 0; ++row) {
    const T* in = x[row];
    const T top = *std::max_element(in, in + x.length);
    T total = 0;
    for (int64_t i = 0; i < x.length; ++i) total += std::exp(in[i] - top);
    const T log = std::log(total);
    const T logsumexp = v == half_logsumexp ? round_to(input.scalar_type(), top + log) : top + log;
    for (int64_t i = 0; i < x.length; ++i) {
      y[row * x.length + i] = v == log_of_softmax ? std::log(std::exp(in[i] - top) / total)
                              : v == shifted      ? in[i] - top - log
                                                  : in[i] - logsumexp;
    }
  }
  out.copy_(y.tensor);
}
}  // namespace log_softmax

TORCH_LIBRARY_FRAGMENT(zoo, library) {
  sum::family.define(library, sum::run<float>, sum::run<double>, sum::run<int64_t>);
  var::family.define(library, var::run<float>, var::run<double>);
  amax::family.define(library, amax::run<float>, amax::run<double>, amax::run<int64_t>);
  argmax::family.define(library, argmax::run<float>, argmax::run<double>, argmax::run<int64_t>);
  topk::family.define(library, topk::run<double>, topk::run<double>, topk::run<int64_t>);
  cumsum::family.define(library, cumsum::run<float>, cumsum::run<double>, cumsum::run<int64_t>);
  softmax::family.define(library, softmax::run<float>, softmax::run<double>);
  log_softmax::family.define(library, log_softmax::run<float>, log_softmax::run<double>);
}

}  // namespace
}  // namespace zoo
