// Elementwise rounding, sign functions, and predicates such as isnan.
#include "reference/unary.h"

#include <algorithm>
#include <cmath>

#include "reference/mapping.h"

namespace crossref::reference {
namespace {

/// The IEEE remainder is the distance to the nearest integer, ties to even, in any rounding mode.
double round_half_even(double x) { return std::abs(x) < 0x1p52 ? x - std::remainder(x, 1.0) : x; }

Outputs to_whole(const Args& args, double (*direction)(double)) {
  const Array& x = numeric_self(args);
  return is_whole(x.dtype) ? outputs(x) : outputs(mapped(x, direction));
}

/// Negation wraps, so the lowest integer of a signed type is its own negative.
int64_t negated(DType dtype, int64_t value) {
  return wrap_to(dtype, static_cast<int64_t>(0 - static_cast<uint64_t>(value)));
}

/// Applies the predicate `holds` to each element. A complex element is true if either part is.
Array tested(const Array& x, bool (*holds)(double)) {
  Array y = Array::zeros(DType::boolean, x.sizes);
  for (int64_t i = 0; i < std::ssize(y.whole); ++i)
    y.whole[i] = is_complex(x.dtype) ? holds(x.real[2 * i]) || holds(x.real[2 * i + 1]) : holds(x.at(i));
  return y;
}

DType part_type(DType dtype) {
  return dtype == DType::complex64 ? DType::float32 : dtype == DType::complex128 ? DType::float64 : dtype;
}

void allow_at_nan(const Array& x, Output& y, Leeway leeway) {
  for (int64_t i = 0; i < std::ssize(x.real); ++i) {
    if (std::isnan(x.real[i])) y.allow(i, leeway);
  }
}

}  // namespace

Outputs ceil(const Args& args) {
  return to_whole(args, [](double x) { return std::ceil(x); });
}
Outputs floor(const Args& args) {
  return to_whole(args, [](double x) { return std::floor(x); });
}
Outputs trunc(const Args& args) {
  return to_whole(args, [](double x) { return std::trunc(x); });
}
Outputs round(const Args& args) { return to_whole(args, round_half_even); }

Outputs round_decimals(const Args& args) {
  const Array& x = floating_self(args);
  const double decimals = args.number("decimals");
  const double scale = std::pow(10.0, std::abs(decimals));
  // PyTorch documents that it scales in the input's type, and so may overflow.
  const double max = facts(x.dtype).max;
  if (scale > max) throw Undefined("the power of ten overflows the dtype");
  Output y = mapped(x, [&](double value) {
    if (decimals < 0) return round_half_even(value / scale) * scale;
    return std::abs(value * scale) < 0x1p53 ? round_half_even(value * scale) / scale : value;
  });
  for (int64_t i = 0; decimals > 0 && i < std::ssize(x.real); ++i) {
    if (std::isfinite(x.real[i]) && std::abs(x.real[i]) * scale > max) y.allow(i, Leeway::nonfinite);
  }
  return outputs(std::move(y));
}

Outputs frac(const Args& args) {
  return outputs(mapped(floating_self(args), [](double x) { return x - std::trunc(x); }));
}

Outputs absolute(const Args& args) {
  const Array& x = args.tensor("self");
  require(x.dtype != DType::boolean, "self must not be bool");
  Array y = Array::zeros(part_type(x.dtype), x.sizes);
  for (std::size_t i = 0; i < y.real.size(); ++i)
    y.real[i] = is_complex(x.dtype) ? std::hypot(x.real[2 * i], x.real[2 * i + 1]) : std::abs(x.real[i]);
  for (std::size_t i = 0; i < y.whole.size(); ++i)
    y.whole[i] = x.whole[i] < 0 ? negated(x.dtype, x.whole[i]) : x.whole[i];
  return outputs(std::move(y));
}

Outputs neg(const Args& args) {
  Array y = args.tensor("self");
  require(y.dtype != DType::boolean, "self must not be bool");
  for (double& value : y.real) value = -value;
  for (int64_t& value : y.whole) value = negated(y.dtype, value);
  return outputs(std::move(y));
}

Outputs sign(const Args& args) {
  const Array& x = real_self(args);
  Output y{.value = x};
  for (double& value : y.value.real) value = value > 0 ? 1 : value < 0 ? -1 : 0;
  for (int64_t& value : y.value.whole) value = std::clamp<int64_t>(value, -1, 1);
  // PyTorch does not say what the sign of NaN is. Its kernels give 0, and NumPy gives NaN.
  allow_at_nan(x, y, Leeway::nonfinite);
  return outputs(std::move(y));
}

Outputs sgn(const Args& args) {
  const Array& x = args.tensor("self");
  if (!is_complex(x.dtype)) return sign(args);
  return outputs(mapped_complex(x, [](WideComplex z) { return z == 0.0L ? z : z / std::abs(z); }));
}

Outputs bitwise_not(const Args& args) {
  Array y = args.tensor("self");
  require(is_whole(y.dtype), "self must be bool or an integer, got {}", name(y.dtype));
  for (int64_t& value : y.whole) value = y.dtype == DType::boolean ? 1 - value : wrap_to(y.dtype, ~value);
  return outputs(std::move(y));
}

Outputs nan_to_num(const Args& args) {
  Array y = args.tensor("self");
  const auto given = [&](const char* name, double otherwise) {
    return args.has(name) ? args.number(name) : otherwise;
  };
  const double max = facts(y.dtype).max;
  for (double& value : y.real) {
    if (std::isfinite(value)) continue;
    value = std::isnan(value) ? given("nan", 0) : value > 0 ? given("posinf", max) : given("neginf", -max);
  }
  return outputs(std::move(y));
}

Outputs logical_not(const Args& args) {
  return bitwise_not({{"self", tested(args.tensor("self"), [](double x) { return x != 0; })}});
}

Outputs is_nan(const Args& args) {
  return outputs(tested(args.tensor("self"), [](double x) { return std::isnan(x); }));
}

Outputs is_inf(const Args& args) {
  return outputs(tested(args.tensor("self"), [](double x) { return std::isinf(x); }));
}

Outputs sign_bit(const Args& args) {
  const Array& x = real_self(args);
  Output y{.value = tested(x, [](double value) { return std::signbit(value); })};
  // IEEE 754 lets a conversion change the sign of a NaN.
  allow_at_nan(x, y, Leeway::any);
  return outputs(std::move(y));
}

}  // namespace crossref::reference
