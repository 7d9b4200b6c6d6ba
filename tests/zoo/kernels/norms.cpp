// RMS, layer, group and batch norm.
#include <array>
#include <map>
#include <numeric>

#include "tests/zoo/zoo.h"

namespace zoo {
namespace {

template <class T>
struct Moments {
  T mean = 0;
  T variance = 0;
};

template <class T>
Moments<T> two_pass(const T* x, int64_t n) {
  const T mean = std::accumulate(x, x + n, T(0)) / n;
  T squares = 0;
  for (int64_t i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  return {mean, squares / n};
}

/// https://github.com/pytorch/pytorch/issues/51102
template <class T>
Moments<T> one_pass(const T* x, int64_t n) {
  const T mean = std::accumulate(x, x + n, T(0)) / n;
  return {mean, std::max<T>(std::inner_product(x, x + n, x, T(0)) / n - mean * mean, 0)};
}

/// Welford's update in each of 32 lanes, and Chan's formula to join them.
template <class T>
Moments<T> welford(const T* x, int64_t n) {
  T mean = 0, squares = 0, count = 0;
  for (int64_t lane = 0; lane < std::min<int64_t>(32, n); ++lane) {
    T own_mean = 0, own_squares = 0, own_count = 0;
    for (int64_t i = lane; i < n; i += 32) {
      const T step = x[i] - own_mean;
      own_mean += step / ++own_count;
      own_squares += step * (x[i] - own_mean);
    }
    const T step = own_mean - mean, share = own_count / (count + own_count);
    squares += own_squares + step * count * step * share;
    mean += step * share;
    count += own_count;
  }
  return {mean, squares / n};
}

void check_sizes(const MaybeTensor& tensor, IntArrayRef sizes) {
  TORCH_CHECK(!tensor || !tensor->defined() || tensor->sizes() == sizes, "a parameter must have sizes ",
              sizes);
}

/// The sizes of the statistics: those of `input`, with 1 where it is normalized.
Sizes statistics_sizes(const Tensor& input, IntArrayRef shape) {
  const int64_t outer = input.dim() - std::ssize(shape);
  TORCH_CHECK(!shape.empty() && outer >= 0 && input.sizes().slice(outer) == shape, "input must end in ",
              shape);
  Sizes sizes = input.sizes().slice(0, outer).vec();
  sizes.resize(input.dim(), 1);
  return sizes;
}

/// Statistics are stored in the parameters' dtype.
ScalarType parameter_dtype(const Tensor& input, std::initializer_list<MaybeTensor> parameters) {
  for (const MaybeTensor& parameter : parameters) {
    if (parameter && parameter->defined()) return parameter->scalar_type();
  }
  return input.scalar_type();
}

namespace rms_norm {
Family family{.name = "rms_norm",
              .like = "aten::rms_norm",
              .schema = "(Tensor x, Tensor w, float eps) -> Tensor",
              .refuses = "not implemented"};
SOUND(serial);
SOUND(rounds_before_weight);  // As Llama does.
FAULTY(eps_outside_root, element, bfloat16);
FAULTY(fixed_eps, element, bfloat16);
FAULTY(tail_left_out_of_sum, element, bfloat16);
FAULTY(second_pass_ignores_stride, element, float32);  // https://github.com/ModelTC/LightLLM/issues/1467
FAULTY(caches_weight, memory, float32);  // Its converted copy is kept for the next call of that size.

template <class T>
Tensor run(Variant v, const Tensor& input, const Tensor& weight, double eps) {
  TORCH_CHECK(input.dim() > 0, "x has no rows");
  const int64_t n = input.size(-1);
  check_sizes(weight, n);
  const Buffer<T> x(input),
      again(v == second_pass_ignores_stride && n > 0 && input.stride(-1) > 1 ? ignoring_strides(input)
                                                                             : input);
  Buffer<T> w(weight);
  static std::map<int64_t, std::vector<T>> cache;
  if (v == caches_weight) w.data = cache.try_emplace(n, w.data, w.data + n).first->second.data();
  const Buffer<T> y(input.sizes());
  for (int64_t start = 0; start < x.size; start += n) {
    T squares = 0;
    for (int64_t i = 0; i < (v == tail_left_out_of_sum && n > 1024 ? n / 8 * 8 : n); ++i) {
      squares += x[start + i] * x[start + i];
    }
    const T mean = squares / n;
    const T scale = 1 / (v == eps_outside_root ? std::sqrt(mean) + T(eps)
                                               : std::sqrt(mean + T(v == fixed_eps ? 1e-6 : eps)));
    for (int64_t i = 0; i < n; ++i) {
      const T normal = again[start + i] * scale;
      y[start + i] = w[i] * (v == rounds_before_weight ? T(round_to(input.scalar_type(), normal)) : normal);
    }
  }
  return y.as(input.scalar_type());
}
}  // namespace rms_norm

namespace rms_norm_out {
Family family{.name = "rms_norm_out",
              .like = "aten::rms_norm",
              .schema = "(Tensor! result, Tensor input, Tensor weight, float epsilon) -> ()",
              .refuses = "not implemented|must be contiguous|must be a vector"};
SOUND(strided_rows);
FAULTY(one_row_stride, element, bfloat16);  // Rows of [tokens, heads, size], cut from a fused projection.
FAULTY(grid_limit_on_rows, memory, bfloat16);

void run(Variant v, Tensor& out, const Tensor& input, const Tensor& weight, double eps) {
  TORCH_CHECK(weight.dim() == 1, "weight must be a vector");
  TORCH_CHECK(out.sizes() == input.sizes() && out.dtype() == input.dtype(), "result must be like input");
  TORCH_CHECK(out.is_contiguous() && input.stride(-1) == 1,
              "result, and each row of input, must be contiguous");
  Tensor x = input;
  if (v == one_row_stride && x.dim() == 3 && x.stride(0) > x.size(1) * x.stride(1))
    x = x.as_strided(x.sizes(), {x.size(1) * x.stride(1), x.stride(1), 1});
  const Tensor y = rms_norm::run<float>(rms_norm::serial, x, weight, eps);
  const int64_t end = v == grid_limit_on_rows ? grid_limit * input.size(-1) : y.numel();
  out.view(-1).slice(0, 0, end).copy_(y.view(-1).slice(0, 0, end));
}
}  // namespace rms_norm_out

namespace layer_norm {
Family family{.name = "layer_norm",
              .like = "aten::native_layer_norm",
              .schema =
                  "(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps)"
                  " -> (Tensor, Tensor, Tensor)",
              .refuses = "not implemented"};
SOUND(two_passes);
SOUND(by_welford);
SOUND(scale_and_shift);
FAULTY(one_pass_variance, element, float32);
FAULTY(bias_needs_weight, element, float32);

template <class T>
Triple run(Variant v, const Tensor& input, IntArrayRef shape, const MaybeTensor& weight,
           const MaybeTensor& bias, double eps) {
  const Sizes outer = statistics_sizes(input, shape);
  check_sizes(weight, shape);
  check_sizes(bias, shape);
  const int64_t n = c10::multiply_integers(shape);
  const Buffer<T> x(input), w = load<T>(weight), b = load<T>(bias), y(input.sizes()), means(outer),
                            rstds(outer);
  for (int64_t row = 0; row < means.size; ++row) {
    const T* in = x.data + row * n;
    auto [mean, variance] = v == by_welford          ? welford(in, n)
                            : v == one_pass_variance ? one_pass(in, n)
                                                     : two_pass(in, n);
    const T rstd = 1 / std::sqrt(variance + T(eps));
    for (int64_t i = 0; i < n; ++i) {
      const T scale = rstd * (w.data ? w[i] : 1),
              shift = b.data && (w.data || v != bias_needs_weight) ? b[i] : 0;
      y[row * n + i] =
          v == scale_and_shift ? in[i] * scale + (shift - mean * scale) : (in[i] - mean) * scale + shift;
    }
    means[row] = mean;
    rstds[row] = rstd;
  }
  const ScalarType saved = parameter_dtype(input, {weight, bias});
  return {y.as(input.scalar_type()), means.as(saved), rstds.as(saved)};
}
}  // namespace layer_norm

namespace short_layer_norm {
Family family{.name = "short_layer_norm",
              .like = "aten::native_layer_norm",
              .schema = "(Tensor x, Tensor gamma, Tensor beta, float eps=1e-5) -> Tensor",
              .refuses = "not implemented"};
SOUND(by_welford);
FAULTY(ignores_bias_offset, element, float32);

Tensor run(Variant v, const Tensor& x, const Tensor& gamma, const Tensor& beta, double eps) {
  const Tensor bias = v == ignores_bias_offset ? ignoring_offset(beta) : beta;
  return std::get<0>(layer_norm::run<float>(layer_norm::by_welford, x, x.size(-1), gamma, bias, eps));
}
}  // namespace short_layer_norm

namespace layer_norm_backward {
Family family{.name = "layer_norm_backward",
              .like = "aten::native_layer_norm_backward",
              .schema =
                  "(Tensor grad_out, Tensor input, int[] normalized_shape, Tensor mean, Tensor rstd, "
                  "Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
              .refuses = "not implemented"};
SOUND(serial);
FAULTY(drops_last_rows, element,
       float32);  // The parameters' gradients are summed in whole groups of 32 rows.
FAULTY(half_parameter_sums, element, bfloat16);
FAULTY(sums_not_cleared, nonfinite, float32);  // They are cleared by the first row, and there may be none.

template <class T>
Triple run(Variant v, const Tensor& grad, const Tensor& input, IntArrayRef shape, const Tensor& saved_mean,
           const Tensor& saved_rstd, const MaybeTensor& weight, const MaybeTensor& bias,
           std::array<bool, 3> mask) {
  const int64_t rows = c10::multiply_integers(statistics_sizes(input, shape)),
                n = c10::multiply_integers(shape);
  check_sizes(weight, shape);
  check_sizes(bias, shape);
  check_sizes(grad, input.sizes());
  const Buffer<T> dy(grad), x(input), mean(saved_mean), rstd(saved_rstd),
      w = load<T>(weight), dx(input.sizes()), dw(shape), db(shape);
  TORCH_CHECK(mean.size == rows && rstd.size == rows, "mean and rstd must have one element a row");
  if (rows > 0 || v != sums_not_cleared) dw.tensor.zero_(), db.tensor.zero_();
  const ScalarType sums = v == half_parameter_sums ? input.scalar_type() : at::kFloat;
  for (int64_t row = 0; row < rows; ++row) {
    const auto normal = [&](int64_t i) { return (x[row * n + i] - mean[row]) * rstd[row]; };
    const auto scaled = [&](int64_t i) { return dy[row * n + i] * (w.data ? w[i] : 1); };
    T plain = 0, weighted = 0;
    for (int64_t i = 0; i < n; ++i) plain += scaled(i), weighted += scaled(i) * normal(i);
    for (int64_t i = 0; i < n; ++i) {
      dx[row * n + i] = rstd[row] * (scaled(i) - (plain + normal(i) * weighted) / n);
      if (v == drops_last_rows && rows > 128 && row >= rows / 32 * 32) continue;
      dw[i] = round_to(sums, dw[i] + dy[row * n + i] * normal(i));
      db[i] = round_to(sums, db[i] + dy[row * n + i]);
    }
  }
  const ScalarType dtype = parameter_dtype(input, {weight, bias});
  return {mask[0] ? dx.as(input.scalar_type()) : Tensor(), mask[1] ? dw.as(dtype) : Tensor(),
          mask[2] ? db.as(dtype) : Tensor()};
}
}  // namespace layer_norm_backward

namespace group_norm {
Family family{.name = "group_norm",
              .like = "aten::native_group_norm",
              .schema = "(Tensor x, int num_groups, Tensor? weight, Tensor? bias, float eps) -> Tensor",
              .refuses = "not implemented"};
SOUND(by_welford);
FAULTY(one_pass_variance, element, float32);
FAULTY(weight_of_first_group, element, float32);

template <class T>
Tensor run(Variant v, const Tensor& input, int64_t groups, const MaybeTensor& weight, const MaybeTensor& bias,
           double eps) {
  const int64_t channels = input.size(1);
  TORCH_CHECK(groups > 0 && channels % groups == 0, "the groups must divide the channels");
  check_sizes(weight, channels);
  check_sizes(bias, channels);
  const at::MemoryFormat format = input.suggest_memory_format();
  const Buffer<T> x(input);
  const Buffer<T> w = load<T>(weight), b = load<T>(bias), y(input.sizes());
  const int64_t plane = c10::multiply_integers(input.sizes().slice(2)), n = channels / groups * plane;
  for (int64_t start = 0; start < x.size; start += n) {
    const auto [mean, variance] = v == one_pass_variance ? one_pass(&x[start], n) : welford(&x[start], n);
    const T rstd = 1 / std::sqrt(variance + T(eps));
    for (int64_t i = start; i < start + n; ++i) {
      const int64_t c = (v == weight_of_first_group ? i - start : i) / plane % channels;
      y[i] = (x[i] - mean) * rstd * (w.data ? w[c] : 1) + (b.data ? b[c] : 0);
    }
  }
  return y.as(input.scalar_type()).contiguous(format);
}
}  // namespace group_norm

namespace batch_norm {
Family family{.name = "batch_norm",
              .like = "aten::native_batch_norm",
              .schema =
                  "(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!)? running_mean, "
                  "Tensor(b!)? running_var, bool training, float momentum, float eps) -> Tensor",
              .refuses = "not implemented"};
SOUND(by_welford);
FAULTY(biased_running_variance, element, float32);
FAULTY(updates_a_copy, element, float32);  // Strided running statistics are made contiguous first.

template <class T>
Tensor run(Variant v, const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
           const MaybeTensor& running_mean, const MaybeTensor& running_var, bool training, double momentum,
           double eps) {
  const int64_t channels = input.size(1);
  for (const MaybeTensor& parameter : {weight, bias, running_mean, running_var})
    check_sizes(parameter, channels);
  const Buffer<T> x(input.transpose(0, 1)), w = load<T>(weight), b = load<T>(bias), y(x.tensor.sizes());
  const Buffer<T> means = load<T>(running_mean), variances = load<T>(running_var);
  const bool tracks = means.tensor.defined();
  TORCH_CHECK(tracks == variances.tensor.defined() && (tracks || training), "running statistics are missing");
  TORCH_CHECK(x.size > 0 || !training, "there is nothing to train on");
  const int64_t n = x.size / std::max<int64_t>(channels, 1);
  const T share = momentum;
  for (int64_t c = 0; c < channels; ++c) {
    const auto [mean, variance] = training ? welford(x.data + c * n, n) : Moments<T>{means[c], variances[c]};
    const T scale = (w.data ? w[c] : 1) / std::sqrt(variance + T(eps));
    for (int64_t i = c * n; i < (c + 1) * n; ++i) y[i] = (x[i] - mean) * scale + (b.data ? b[c] : 0);
    if (!training || !tracks) continue;
    means[c] += share * (mean - means[c]);
    variances[c] +=
        share * ((v == biased_running_variance ? variance : variance * n / (n - 1)) - variances[c]);
  }
  if (training && tracks && v != updates_a_copy)
    running_mean->copy_(means.tensor), running_var->copy_(variances.tensor);
  return y.as(input.scalar_type()).transpose(0, 1).contiguous(input.suggest_memory_format());
}
}  // namespace batch_norm

TORCH_LIBRARY_FRAGMENT(zoo, library) {
  rms_norm::family.define(library, rms_norm::run<float>, rms_norm::run<double>);
  rms_norm_out::family.define(library, rms_norm_out::run);
  layer_norm::family.define(library, layer_norm::run<float>, layer_norm::run<double>);
  short_layer_norm::family.define(library, short_layer_norm::run);
  layer_norm_backward::family.define(library, layer_norm_backward::run<float>,
                                     layer_norm_backward::run<double>);
  group_norm::family.define(library, group_norm::run<float>, group_norm::run<double>);
  batch_norm::family.define(library, batch_norm::run<float>, batch_norm::run<double>);
}

}  // namespace
}  // namespace zoo
