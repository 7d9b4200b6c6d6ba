#include "reference/binary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/operands.h"

namespace crossref::reference {
namespace {

/// Computes a * b + c modulo 2^64.
int64_t multiply_add(uint64_t a, uint64_t b, uint64_t c) { return static_cast<int64_t>(a * b + c); }

/// The formula shared by ops that use an integer quotient, such as floor_divide and remainder.
Output divided(const BroadcastOperands& x, double (*real)(double, double),
               int64_t (*whole)(int64_t, int64_t)) {
  require(x.dtype != DType::boolean, "self and other must not both be bool");
  if (std::ranges::count(x.each[1].whole, 0) > 0) throw Undefined("an integer is divided by zero");
  Output y = combine(x, {.real = [=](Reals v) { return real(v[0], v[1]); },
                         .whole = [=](IntegerOperands v) { return whole(v[0], v[1]); }});
  for (std::size_t i = 0; i < y.value.whole.size(); ++i) {
    // The quotient does not fit its type.
    if (x.each[0].whole[i] == facts(x.dtype).lowest && x.each[1].whole[i] == -1) y.may_raise = true;
  }
  return y;
}

// The operators / and % trap on INT64_MIN and -1.
int64_t rest_of(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }
int64_t truncated(int64_t a, int64_t b) { return b == -1 ? multiply_add(a, b, 0) : a / b; }

double rest_of(double a, double b) { return std::fmod(a, b); }

/// a / b could round up to the next integer. Subtracting the exact remainder first leaves a multiple of b.
double truncated(double a, double b) {
  if (!std::isfinite(a / b)) return a / b;
  return static_cast<double>(std::round((static_cast<long double>(a) - std::fmod(a, b)) / b));
}

/// Whether the floored quotient is one less than the truncated one, given the remainder of truncated
/// division.
template <class T>
bool steps_down(T rest, T b) {
  return (rest < 0 && b > 0) || (rest > 0 && b < 0);
}

template <class T>
T floored(T a, T b) {
  return truncated(a, b) - (steps_down(rest_of(a, b), b) ? 1 : 0);
}

template <class T>
T floored_rest(T a, T b) {
  const T rest = rest_of(a, b);
  return steps_down(rest, b) ? rest + b : rest;
}

/// A factor such as `alpha`, modulo 2^64. It is 0 unless the dtype is bool or an integer type.
int64_t integer_factor(const Args& args, std::string_view factor, DType dtype) {
  if (dtype == DType::boolean) return args.number(factor) != 0 ? 1 : 0;
  // An unsigned type takes a negative factor, and wraps.
  const bool is_negated =
      is_whole(dtype) && args.integer(factor) < 0 && args.integer(factor) >= -facts(dtype).highest;
  if (!is_negated && !number_fits(args, factor, dtype))
    throw Undefined(text("{} does not fit {}", factor, name(dtype)));
  return is_whole(dtype) ? args.integer(factor) : 0;
}

/// The first operand plus sign * alpha times the second.
Outputs scaled_sum(const Args& args, const OperandNames& names, int sign) {
  const BroadcastOperands x = read_operands(args, names);
  require(args.get_if<bool>("alpha") == nullptr || x.dtype == DType::boolean,
          "a bool alpha needs a bool result, got {}", name(x.dtype));
  require(args.get_if<double>("alpha") == nullptr || !is_whole(x.dtype),
          "a floating alpha needs a floating result, got {}", name(x.dtype));
  const int64_t times = multiply_add(sign, integer_factor(args, "alpha", x.dtype), 0);
  const double alpha = sign * args.number("alpha");
  Output y =
      combine(x, {.real = [=](Reals v) { return std::fma(alpha, v[1], v[0]); },
                  .whole = [=](IntegerOperands v) { return multiply_add(times, v[1], v[0]); },
                  .complex = [=](Complexes v) { return v[0] + static_cast<long double>(alpha) * v[1]; }});
  // The product may be stored in the half type before it is added, as it is in `self + alpha * other`.
  if (is_half(x.dtype) && std::abs(alpha) != 1) {
    const int binades = facts(DType::float32).precision - facts(x.dtype).precision;
    y.cancels = each_real(x, [=](Reals v) { return std::ldexp(std::abs(alpha * v[1]), binades - 3); });
  }
  // The product overflows on its own unless the kernel fuses it with the sum.
  allow_where(y, x, Leeway::nonfinite, [=, largest = accumulator_max(x.dtype)](Reals v) {
    return std::isfinite(v[1]) && std::abs(alpha * v[1]) > largest;
  });
  return outputs(std::move(y));
}

Outputs difference(const Args& args, const OperandNames& names) {
  for (const std::string& operand : names) {
    require(promoted_type(args, {operand}) != DType::boolean, "{} must not be bool", operand);
  }
  return scaled_sum(args, names, -1);
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = multiply_add(result, base, 0);
    base = multiply_add(base, base, 0);
  }
  return result;
}

std::complex<long double> complex_power(Complexes v) {
  if (v[1] == 0.0L) return 1;
  if (v[0] == 0.0L) return v[1].real() > 0 && v[1].imag() == 0 ? 0 : NAN;
  return std::exp(v[1] * std::log(v[0]));
}

/// Integers are converted to float32.
Outputs floating_function(const Args& args, double (*function)(Reals)) {
  return outputs(
      combine(read_operands(args, self_and_other(), promoted_floating_type(args)), {.real = function}));
}

/// The logarithm of the sum of two powers, to the base exp(scale).
Outputs log_of_sum(const Args& args, double scale) {
  const auto real = [=](Reals v) {
    const double gap = v[0] == v[1] ? 0 : std::abs(v[0] - v[1]);
    return std::max(v[0], v[1]) + std::log1p(std::exp(-gap * scale)) / scale;
  };
  return outputs(combine(read_operands(args), {.real = real}));
}

/// self + value * tensor1 * tensor2^exponent, for an exponent of 1 or -1.
Outputs add_scaled_term(const Args& args, int exponent) {
  const BroadcastOperands x = read_operands(args, {"self", "tensor1", "tensor2"});
  require(x.dtype != DType::boolean, "the operands must not all be bool");
  if (is_whole(x.dtype) && args.get_if<double>("value") != nullptr)
    throw Undefined("integers have a floating value");
  const int64_t times = integer_factor(args, "value", x.dtype);
  const long double value = args.number("value");
  const auto term = [=](auto a, auto b) { return exponent > 0 ? a * b : a / b; };
  Output y = combine(
      x, {.real = [=](Reals v) { return static_cast<double>(v[0] + term(value * v[1], v[2])); },
          .whole = [=](IntegerOperands v) { return multiply_add(multiply_add(times, v[1], 0), v[2], v[0]); },
          .complex = [=](Complexes v) { return v[0] + term(value * v[1], v[2]); }});
  // The factors may be taken in any order, and each partial result may overflow.
  allow_where(y, x, Leeway::nonfinite, [=, largest = accumulator_max(x.dtype)](Reals v) {
    const long double a = v[1];
    const auto overflows = [=](long double part) { return std::isfinite(part) && std::abs(part) > largest; };
    return overflows(value * a) || overflows(term(a, v[2])) || overflows(term(value * a, v[2]));
  });
  return outputs(std::move(y));
}

}  // namespace

Outputs add(const Args& args) { return scaled_sum(args, self_and_other(), 1); }
Outputs sub(const Args& args) { return difference(args, self_and_other()); }
Outputs rsub(const Args& args) { return difference(args, {"other", "self"}); }

Outputs mul(const Args& args) {
  return outputs(
      combine(read_operands(args), {.real = [](Reals v) { return v[0] * v[1]; },
                                    .whole = [](IntegerOperands v) { return multiply_add(v[0], v[1], 0); },
                                    .complex = [](Complexes v) { return v[0] * v[1]; }}));
}

Outputs div(const Args& args) {
  if (!args.has("rounding_mode")) {
    return outputs(combine(
        read_operands(args, self_and_other(), promoted_floating_type(args)),
        {.real = [](Reals v) { return v[0] / v[1]; }, .complex = [](Complexes v) { return v[0] / v[1]; }}));
  }
  const std::string& mode = args.word("rounding_mode");
  require(mode == "trunc" || mode == "floor", "rounding_mode must be None, 'trunc' or 'floor', got '{}'",
          mode);
  return mode == "floor" ? floor_divide(args) : outputs(divided(read_operands(args), truncated, truncated));
}

Outputs floor_divide(const Args& args) {
  const BroadcastOperands x = read_operands(args);
  Output y = divided(x, floored<double>, floored<int64_t>);
  // The floor of an infinite quotient is infinite, but Python's inf // 1 is NaN.
  allow_where(y, x, Leeway::nonfinite, [](Reals v) { return std::isinf(v[0]); });
  return outputs(std::move(y));
}

Outputs remainder(const Args& args) {
  return outputs(divided(read_operands(args), floored_rest<double>, floored_rest<int64_t>));
}

Outputs fmod(const Args& args) { return outputs(divided(read_operands(args), rest_of, rest_of)); }

Outputs power(const Args& args) {
  const BroadcastOperands x = read_operands(args, {"self", "exponent"});
  if (is_whole(x.dtype) && args.optional_tensor("exponent") == nullptr) {
    require(args.integer("exponent") >= 0, "an integer takes no negative number as its exponent");
  }
  Output y = combine(x, {.real = [](Reals v) { return std::pow(v[0], v[1]); },
                         .whole = [](IntegerOperands v) { return integer_power(v[0], v[1]); },
                         .complex = complex_power});
  for (int64_t i = 0; i < std::ssize(y.value.whole); ++i) {
    // Zero to a negative power is an integer division by zero.
    if (x.each[0].whole[i] == 0 && x.each[1].whole[i] < 0) y.allow(i, Leeway::any);
  }
  if (is_complex(x.dtype)) {
    // exp() turns the rounding of exponent * log(self) into a relative error.
    y.cancels = each_modulus(x, [](Reals v) { return v[1] * std::hypot(std::log(v[0]), std::numbers::pi); });
    for (std::size_t i = 0; i < y.cancels.size(); ++i)
      y.cancels[i] *= std::hypot(y.value.real[2 * i], y.value.real[2 * i + 1]);
  } else if (x.dtype == DType::bfloat16 && args.optional_tensor("exponent") == nullptr) {
    // A negative power may be taken as 1 over the positive one, which is subnormal where the result is near
    // the largest number. That costs up to two bits.
    const int binades =
        facts(x.dtype).min_exponent - facts(x.dtype).precision + facts(DType::float32).precision;
    y.cancels = each_real(
        x, [=](Reals v) { return v[1] < 0 ? std::ldexp(std::pow(v[0], 2 * v[1]), binades - 2) : 0; });
  }
  return outputs(std::move(y));
}

Outputs arctangent2(const Args& args) {
  return floating_function(args, [](Reals v) { return std::atan2(v[0], v[1]); });
}

Outputs hypotenuse(const Args& args) {
  return outputs(combine(read_operands(args), {.real = [](Reals v) { return std::hypot(v[0], v[1]); }}));
}

Outputs copy_sign(const Args& args) {
  return floating_function(args, [](Reals v) { return std::copysign(v[0], v[1]); });
}

Outputs logaddexp(const Args& args) { return log_of_sum(args, 1); }
Outputs logaddexp2(const Args& args) { return log_of_sum(args, std::numbers::ln2); }

Outputs xlogy(const Args& args) {
  return floating_function(
      args, [](Reals v) { return v[0] == 0 && !std::isnan(v[1]) ? 0 : v[0] * std::log(v[1]); });
}

Outputs addcmul(const Args& args) { return add_scaled_term(args, 1); }

Outputs addcdiv(const Args& args) {
  require(!is_whole(args.tensor("tensor1").dtype) || !is_whole(args.tensor("tensor2").dtype),
          "tensor1 and tensor2 must not both be integers");
  return add_scaled_term(args, -1);
}

Outputs lerp(const Args& args) {
  const DType dtype = args.tensor("self").dtype;
  require(args.tensor("end").dtype == dtype, "end must be {}, got {}", name(dtype),
          name(args.tensor("end").dtype));
  const Array* weight = args.optional_tensor("weight");
  require(weight == nullptr || weight->rank() == 0 || weight->dtype == dtype, "weight must be {}",
          name(dtype));
  const BroadcastOperands x = read_operands(args, {"self", "end", "weight"});
  require(!is_whole(dtype) || weight != nullptr, "self must not be {}", name(dtype));
  Output y = combine(
      x, {.real =
              [](Reals v) {
                return static_cast<double>((1.0L - v[2]) * v[0] + static_cast<long double>(v[2]) * v[1]);
              },
          .complex = [](Complexes v) { return (1.0L - v[2]) * v[0] + v[2] * v[1]; }});
  // A kernel may start from either endpoint and add a multiple of their difference, which may overflow or be
  // inf - inf.
  y.cancels = each_modulus(x, [](Reals v) { return v[2] * v[0] + v[2] * v[1]; });
  allow_where(y, x, Leeway::nonfinite, [largest = accumulator_max(x.dtype)](Reals v) {
    return !(std::abs(v[1] - v[0]) * (1 + std::abs(v[2])) <= largest) && !std::isnan(v[0]) &&
           !std::isnan(v[1]) && !std::isnan(v[2]);
  });
  return outputs(std::move(y));
}

}  // namespace crossref::reference
