// The activations of reference/unary.h.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/creation.h"
#include "reference/mapping.h"
#include "reference/unary.h"

namespace crossref::reference {
namespace {

/// x * gate(x), where the gate goes from 0 to 1.
Output gated(const Array& x, double (*gate)(double)) {
  Output y = mapped(x, [&](double value) { return value * gate(value); });
  for (int64_t i = 0; i < std::ssize(x.real); ++i) {
    if (x.real[i] != -HUGE_VAL) continue;
    // The limit is 0, but the defining product is -inf * 0.
    y.value.real[i] = 0;
    y.allow(i, Leeway::nonfinite);
  }
  return y;
}

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// (1 + tanh(u)) / 2 equals logistic(2 * u), which has no cancellation.
double approximate_normal_cdf(double x) {
  return logistic(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

double log_one_plus_exp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double ramp_gate(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

/// The two halves of `self` along `dim`.
std::pair<Array, Array> values_and_gates(const Args& args) {
  const Array& x = floating_self(args);
  require(x.rank() > 0, "self must have a dimension");
  const int64_t dim = wrap_dim(args.integer("dim"), x.rank());
  require(x.sizes[dim] % 2 == 0, "dimension {} must have an even size, got {}", dim, x.sizes[dim]);
  Shape sizes = x.sizes;
  sizes[dim] /= 2;
  const Shape strides = contiguous_strides(x.sizes);
  return {strided_copy(x, sizes, strides), strided_copy(x, sizes, strides, sizes[dim] * strides[dim])};
}

}  // namespace

Outputs relu(const Args& args) {
  Array y = numeric_self(args);
  for (double& value : y.real) value = value < 0 ? 0 : value;
  for (int64_t& value : y.whole) value = std::max<int64_t>(value, 0);
  return outputs(std::move(y));
}

Outputs leaky_relu(const Args& args) {
  const double slope = args.number("negative_slope");
  return outputs(mapped(floating_self(args), [&](double x) { return x > 0 ? x : x * slope; }));
}

Outputs elu(const Args& args) {
  const double alpha = args.number("alpha");
  const double scale = args.number("scale");
  const double input_scale = args.number("input_scale");
  return outputs(mapped(floating_self(args),
                        [&](double x) { return scale * (x > 0 ? x : alpha * std::expm1(x * input_scale)); }));
}

Outputs gelu(const Args& args) {
  const std::string& approximate = args.word("approximate");
  require(approximate == "none" || approximate == "tanh", "approximate must be 'none' or 'tanh', got '{}'",
          approximate);
  const Array& x = floating_self(args);
  Output y = gated(x, approximate == "tanh" ? approximate_normal_cdf : normal_cdf);
  // Kernels compute x/2 * (1 + erf), whose two terms cancel below zero.
  y.cancels = mapped(x, [](double value) { return std::isfinite(value) ? std::abs(value) : 0; }).value.real;
  return outputs(std::move(y));
}

Outputs silu(const Args& args) {
  const Array& x = args.tensor("self");
  if (!is_complex(x.dtype)) return outputs(gated(floating_self(args), logistic));
  Output y = mapped_complex(x, [](WideComplex z) { return z * complex_logistic(z); });
  allow_near_logistic_poles(x, y);
  return outputs(std::move(y));
}

Outputs mish(const Args& args) {
  return outputs(gated(floating_self(args), [](double x) { return std::tanh(log_one_plus_exp(x)); }));
}

Outputs softplus(const Args& args) {
  const Array& x = floating_self(args);
  const double beta = args.number("beta");
  const double limit = args.number("threshold");
  if (beta == 0) throw Undefined("beta is 0");
  Output y = mapped(x, [&](double v) { return v * beta > limit ? v : log_one_plus_exp(v * beta) / beta; });
  const DType accumulator = promote(x.dtype, DType::float32);
  for (int64_t i = 0; i < std::ssize(x.real); ++i) {
    // The function jumps at the threshold, and a rounded product may fall on either side.
    const double product = x.real[i] * beta;
    if (round_to(accumulator, product) != product && std::abs(product - limit) < std::abs(limit) * 0x1p-22)
      y.allow(i, Leeway::any);
  }
  return outputs(std::move(y));
}

Outputs log_sigmoid_forward(const Args& args) {
  const Array& x = floating_self(args);
  // The second output is a buffer that only the backward op reads, and it is empty on a GPU.
  return outputs(mapped(x, [](double value) { return -log_one_plus_exp(-value); }),
                 Output{.value = x, .absent = true});
}

Outputs hardsigmoid(const Args& args) { return outputs(mapped(floating_self(args), ramp_gate)); }

Outputs hardswish(const Args& args) { return outputs(gated(floating_self(args), ramp_gate)); }

Outputs hardtanh(const Args& args) {
  Output y{.value = numeric_self(args)};
  const DType dtype = y.value.dtype;
  if (!is_floating(dtype) && facts(dtype).lowest == 0 &&
      std::min(args.number("min_val"), args.number("max_val")) <= -1)
    throw Undefined("releases differ on whether an unsigned type takes a negative bound");
  if (!(args.number("min_val") <= args.number("max_val"))) throw Undefined("the bounds are not in order");
  const Output low = scalar_in(args, "min_val", dtype);
  const Output high = scalar_in(args, "max_val", dtype);
  y.may_raise = low.may_raise || high.may_raise;
  for (double& value : y.value.real) value = std::clamp(value, low.value.real[0], high.value.real[0]);
  for (int64_t& value : y.value.whole) value = std::clamp(value, low.value.whole[0], high.value.whole[0]);
  return outputs(std::move(y));
}

Outputs threshold(const Args& args) {
  Output y{.value = numeric_self(args)};
  const Output value = scalar_in(args, "value", y.value.dtype);
  const long double limit = exact_number(args, "threshold");
  const DTypeFacts& type = facts(y.value.dtype);
  // A kernel may refuse a threshold that the dtype cannot hold.
  const bool fits = is_floating(y.value.dtype)
                        ? std::abs(limit) <= type.max || !std::isfinite(limit)
                        : limit >= type.lowest && limit <= type.highest && limit == std::trunc(limit);
  y.may_raise = value.may_raise || !fits;
  for (double& x : y.value.real) x = x <= limit ? value.value.real[0] : x;
  for (int64_t& x : y.value.whole) x = x <= limit ? value.value.whole[0] : x;
  return outputs(std::move(y));
}

Outputs hardshrink(const Args& args) {
  const double lambd = args.number("lambd");
  Output y = mapped(floating_self(args), [&](double x) { return std::abs(x) <= lambd ? 0 : x; });
  y.may_raise = scalar_in(args, "lambd", y.value.dtype).may_raise;
  return outputs(std::move(y));
}

Outputs softshrink(const Args& args) {
  const Array& x = floating_self(args);
  const double lambd = args.number("lambd");
  require(lambd >= 0 && lambd <= facts(x.dtype).max, "lambd must lie in [0, {}], got {}", facts(x.dtype).max,
          lambd);
  return outputs(mapped(x, [&](double value) { return value - std::clamp(value, -lambd, lambd); }));
}

Outputs glu(const Args& args) {
  const auto [x, gate] = values_and_gates(args);
  Output y{.value = x};
  const DTypeFacts& accumulator = facts(promote(x.dtype, DType::float32));
  for (std::size_t i = 0; i < gate.real.size(); ++i) {
    // A sigmoid below the accumulator's normal range may be flushed before it is multiplied.
    y.cancels.push_back(std::ldexp(y.value.real[i], accumulator.min_exponent + accumulator.precision));
    y.value.real[i] *= logistic(gate.real[i]);
  }
  return outputs(std::move(y));
}

Outputs glu_backward(const Args& args) {
  const auto [x, gate] = values_and_gates(args);
  const Array& grad = args.tensor("grad_output");
  if (grad.sizes != x.sizes || grad.dtype != x.dtype) throw Undefined("grad_output is not like glu's result");
  const Shape& sizes = args.tensor("self").sizes;
  const int64_t dim = wrap_dim(args.integer("dim"), x.rank());
  const int64_t run = numel(Shape(x.sizes.begin() + dim, x.sizes.end()));
  const DTypeFacts& type = facts(x.dtype);
  // A sigmoid below the normal range is flushed, or in float16 loses its digits.
  const double lost = std::ldexp(1.0, type.min_exponent + (x.dtype == DType::float16 ? 1 : type.precision));
  Output y{.value = Array::zeros(x.dtype, sizes), .cancels = std::vector<double>(numel(sizes))};
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t first = i + i / run * run;
    const int64_t second = first + run;
    const double open = logistic(gate.real[i]);
    y.value.real[first] = grad.real[i] * open;
    y.cancels[first] = grad.real[i] * lost;
    y.value.real[second] = grad.real[i] * open * logistic(-gate.real[i]) * x.real[i];
    // Kernels compute 1 - sigmoid, which cancels.
    y.cancels[second] = grad.real[i] * (open + lost) * x.real[i];
    // An infinity may be multiplied by a factor that has underflowed to zero.
    if (std::isinf(grad.real[i])) y.allow(first, Leeway::nonfinite);
    if (std::isinf(grad.real[i]) || std::isinf(x.real[i])) y.allow(second, Leeway::nonfinite);
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
