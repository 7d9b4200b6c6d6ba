// Elementary and special functions. They come from the C library, because Eigen's own clamp their arguments
// or approximate at the extremes.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "reference/mapping.h"
#include "reference/unary.h"

namespace crossref::reference {
namespace {

using Z = WideComplex;

/// Uses Newton's method on erf. In the tails, where erf rounds to 1, it uses log(erfc) instead.
double inverse_erf(double y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * HUGE_VAL : NAN;
  const bool tail = size > 0.5;
  double x = tail ? std::sqrt(-std::log(1 - size)) : size;
  for (int step = 0; step < 6; ++step) {
    const double slope = 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    const double rest = tail ? std::erfc(x) : 0;
    x += (tail ? std::log(rest / (1 - size)) * rest : size - std::erf(x)) / slope;
  }
  return std::copysign(x, y);
}

/// exp(z) - 1 equals 2 * exp(z/2) * sinh(z/2), which has no cancellation.
Z complex_expm1(Z z) {
  return std::abs(z.real()) < 1 ? 2.0L * std::exp(z / 2.0L) * std::sinh(z / 2.0L) : std::exp(z) - 1.0L;
}

Z complex_log1p(Z z) {
  return std::abs(z) < 0.5 ? 2.0L * std::atanh(z / (2.0L + z)) : std::log(Z(1 + z.real(), z.imag()));
}

/// The phase of exp2(z) is the rounded product imag(z) * ln(2). For a large imaginary part, it has no correct
/// digits.
void allow_lost_angle(const Array& z, Output& y) {
  const double many_turns = z.dtype == DType::complex64 ? 0x1p16 : 0x1p32;
  for (int64_t i = 0; i < z.numel(); ++i) {
    if (std::abs(z.real[2 * i + 1]) > many_turns) y.allow(i, Leeway::any);
  }
}

struct Function {
  std::string_view name;
  double (*real)(double);
  Z (*complex)(Z) = nullptr;
  void (*allow)(const Array& z, Output& y) = nullptr;  ///< Grants leeway for complex inputs.
};

/// Makes a Function from a generic lambda that takes both real and complex numbers.
template <class Generic>
constexpr Function both(std::string_view name, Generic generic) {
  return {name, generic, generic};
}

constexpr long double ln2 = std::numbers::ln2_v<long double>;

constexpr std::array functions = {
    both("acos", [](auto x) { return std::acos(x); }),
    both("acosh", [](auto x) { return std::acosh(x); }),
    both("asin", [](auto x) { return std::asin(x); }),
    both("asinh", [](auto x) { return std::asinh(x); }),
    both("atan", [](auto x) { return std::atan(x); }),
    both("atanh", [](auto x) { return std::atanh(x); }),
    both("cos", [](auto x) { return std::cos(x); }),
    both("cosh", [](auto x) { return std::cosh(x); }),
    both("exp", [](auto x) { return std::exp(x); }),
    both("log", [](auto x) { return std::log(x); }),
    both("log10", [](auto x) { return std::log10(x); }),
    both("reciprocal", [](auto x) { return decltype(x){1} / x; }),
    both("rsqrt", [](auto x) { return decltype(x){1} / std::sqrt(x); }),
    both("sin", [](auto x) { return std::sin(x); }),
    both("sinh", [](auto x) { return std::sinh(x); }),
    both("sqrt", [](auto x) { return std::sqrt(x); }),
    both("tan", [](auto x) { return std::tan(x); }),
    both("tanh", [](auto x) { return std::tanh(x); }),
    Function{"exp2", [](double x) { return std::exp2(x); }, [](Z z) { return std::exp(z * ln2); },
             allow_lost_angle},
    Function{"expm1", [](double x) { return std::expm1(x); }, complex_expm1},
    Function{"log1p", [](double x) { return std::log1p(x); }, complex_log1p},
    Function{"log2", [](double x) { return std::log2(x); }, [](Z z) { return std::log(z) / ln2; }},
    Function{"sigmoid", logistic, complex_logistic, allow_near_logistic_poles},
    Function{"erf", [](double x) { return std::erf(x); }},
    Function{"erfc", [](double x) { return std::erfc(x); }},
    Function{"erfinv", inverse_erf},
    Function{"lgamma", [](double x) { return std::lgamma(x); }},
};

}  // namespace

Formula elementary(std::string_view name) {
  const auto found = std::ranges::find(functions, name, &Function::name);
  if (found == functions.end()) throw std::logic_error(text("no function is named '{}'", name));
  return [function = *found](const Args& args) {
    const Array& x = function.complex != nullptr ? args.tensor("self") : real_self(args);
    if (!is_complex(x.dtype)) return outputs(mapped(x, function.real));
    Output y = mapped_complex(x, function.complex);
    if (function.allow != nullptr) function.allow(x, y);
    return outputs(std::move(y));
  };
}

Outputs sigmoid(const Args& args) { return elementary("sigmoid")(args); }

Outputs logit(const Args& args) {
  const Array& x = real_self(args);
  const bool clamps = args.has("eps");
  const double eps = clamps ? args.number("eps") : 0;
  if (!(eps >= 0 && eps <= 0.5)) throw Undefined("eps leaves no interval to clamp to");
  Output y = mapped(x, [&](double p) {
    if (clamps && (p < eps || 1 - p < eps)) return (p < eps ? 1 : -1) * (std::log(eps) - std::log1p(-eps));
    return std::log(p / (1 - p));
  });
  y.cancels.resize(x.numel());
  const DType accumulator = promote(y.value.dtype, DType::float32);
  for (int64_t i = 0; eps > 0 && i < x.numel(); ++i) {
    if (!(1 - x.at(i) < eps)) continue;
    // Kernels round the bound 1 - eps and then subtract it from 1, which cancels.
    y.cancels[i] = 1 / eps;
    if (round_to(accumulator, 1 - eps) == 1) y.allow(i, Leeway::nonfinite);
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
