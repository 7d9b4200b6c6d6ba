#include "reference/mapping.h"

#include <cmath>

namespace crossref::reference {

Output mapped(const Array& x, const std::function<double(double)>& function) {
  Output y{.value = is_floating(x.dtype) ? x : cast(x, DType::float32)};
  for (double& value : y.value.real) value = function(value);
  return y;
}

Output mapped_complex(const Array& x, WideComplex (*function)(WideComplex)) {
  Output y{.value = x};
  const double max = facts(x.dtype).max;
  for (int64_t i = 0; i < x.numel(); ++i) {
    const WideComplex z(x.real[2 * i], x.real[2 * i + 1]);
    const WideComplex result = function(z);
    y.value.real[2 * i] = static_cast<double>(result.real());
    y.value.real[2 * i + 1] = static_cast<double>(result.imag());
    // Correct kernels differ on whether an infinity or a NaN reaches the real or the imaginary part.
    if (!std::isfinite(std::norm(z)) || std::isnan(result.real()) || std::isnan(result.imag())) {
      y.allow(i, Leeway::any);
    } else if (std::abs(result) > max) {
      y.allow(i, Leeway::nonfinite);
    }
  }
  return y;
}

const Array& floating_self(const Args& args) {
  const Array& x = args.tensor("self");
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  return x;
}

const Array& real_self(const Args& args) {
  const Array& x = args.tensor("self");
  require(!is_complex(x.dtype), "self must be real, got {}", name(x.dtype));
  return x;
}

const Array& numeric_self(const Args& args) {
  const Array& x = real_self(args);
  require(x.dtype != DType::boolean, "self must not be bool");
  return x;
}

double logistic(double x) {
  const double power = std::exp(-std::abs(x));
  return (x < 0 ? power : 1) / (1 + power);
}

WideComplex complex_logistic(WideComplex z) {
  const WideComplex power = std::exp(z.real() < 0 ? z : -z);
  return (z.real() < 0 ? power : 1) / (1.0L + power);
}

void allow_near_logistic_poles(const Array& z, Output& y) {
  for (int64_t i = 0; i < z.numel(); ++i) {
    const auto gain = static_cast<double>(std::abs(complex_logistic({z.real[2 * i], z.real[2 * i + 1]})));
    y.cancels.push_back(gain > 2 ? gain * std::hypot(y.value.real[2 * i], y.value.real[2 * i + 1]) : 0);
  }
}

}  // namespace crossref::reference
