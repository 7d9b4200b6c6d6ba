#include "reference/unary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/eigen.h"

namespace crossref::reference {
namespace {

/// Takes a scalar function, because Eigen's own clamp their arguments or approximate at the extremes.
Output mapped(const Array& x, double (*function)(double)) {
  Output y{.value = is_floating(x.dtype) ? x : cast(x, DType::float32)};
  if (!is_floating(x.dtype)) {
    // Integers cannot be perturbed, but a kernel computes with them as floats, and rounds them as such.
    constexpr double step = 0x1p-24;
    for (const double value : y.value.real)
      y.cancels.push_back(std::abs(function(value * (1 - step)) - function(value)) / step);
  }
  flat(y.value) = flat(y.value).unaryExpr(function);
  return y;
}

const Array& floating_input(const Args& args) {
  const Array& x = args.tensor("self");
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  return x;
}

const Array& numeric_input(const Args& args) {
  const Array& x = args.tensor("self");
  require(x.dtype != DType::boolean, "self must not be bool");
  return x;
}

double logistic(double x) {
  const double power = std::exp(-std::abs(x));
  return (x < 0 ? power : 1) / (1 + power);
}

/// x * gate(x), where the gate goes from 0 to 1.
Output gated(const Array& x, double (*gate)(double)) {
  Output y = mapped(x, gate);
  flat(y.value) *= flat(x);
  for (int64_t i = 0; i < std::ssize(x.real); ++i) {
    if (x.real[i] != -HUGE_VAL) continue;
    // The limit is 0, but the defining product is -inf * 0.
    y.value.real[i] = 0;
    y.allow(i, Leeway::nonfinite);
  }
  return y;
}

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// (1 + tanh(u)) / 2 is logistic(2 * u), in which nothing cancels.
double approximate_normal_cdf(double x) {
  return logistic(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

}  // namespace

Outputs relu(const Args& args) {
  Array y = numeric_input(args);
  flat(y) = (flat(y) < 0).select(0, flat(y));
  for (int64_t& value : y.whole) value = std::max<int64_t>(value, 0);
  return outputs(std::move(y));
}

Outputs gelu(const Args& args) {
  const std::string& approximate = args.word("approximate");
  require(approximate == "none" || approximate == "tanh", "approximate must be 'none' or 'tanh', got '{}'",
          approximate);
  const Array& x = floating_input(args);
  Output y = gated(x, approximate == "tanh" ? approximate_normal_cdf : normal_cdf);
  // Kernels compute x/2 * (1 + erf), whose two terms cancel below zero.
  y.cancels.resize(x.real.size());
  flat(y.cancels) = flat(x).isFinite().select(flat(x).abs(), 0);
  return outputs(std::move(y));
}

Outputs silu(const Args& args) { return outputs(gated(floating_input(args), logistic)); }

Outputs round(const Args& args) {
  const Array& x = numeric_input(args);
  if (is_whole(x.dtype)) return outputs(x);
  // The IEEE remainder is the distance to the nearest integer, ties to even, in any rounding mode.
  return outputs(mapped(x, [](double v) { return std::abs(v) < 0x1p52 ? v - std::remainder(v, 1.0) : v; }));
}

Outputs sigmoid(const Args& args) { return outputs(mapped(args.tensor("self"), logistic)); }

Outputs tanh(const Args& args) {
  return outputs(mapped(args.tensor("self"), [](double x) { return std::tanh(x); }));
}

Outputs exp(const Args& args) {
  return outputs(mapped(args.tensor("self"), [](double x) { return std::exp(x); }));
}

Outputs log1p(const Args& args) {
  return outputs(mapped(args.tensor("self"), [](double x) { return std::log1p(x); }));
}

}  // namespace crossref::reference
