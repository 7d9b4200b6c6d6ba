#include "reference/binary.h"

#include <algorithm>
#include <cmath>

#include "reference/eigen.h"

namespace crossref::reference {
namespace {

/// Both have the result's dtype and sizes.
struct Operands {
  Array a;
  Array b;
};

Array converted(const Array& operand, DType dtype, const Shape& sizes) {
  return operand.dtype == dtype ? broadcast_to(operand, sizes) : broadcast_to(cast(operand, dtype), sizes);
}

DType common_type(const Args& args) { return result_type(args.tensor("self"), args.tensor("other")); }

Operands operands(const Args& args, DType dtype) {
  const Shape sizes = broadcast_sizes(args.tensor("self").sizes, args.tensor("other").sizes);
  return {converted(args.tensor("self"), dtype, sizes), converted(args.tensor("other"), dtype, sizes)};
}

/// `on_whole` works modulo 2^64, on uint64_t wherever it could overflow.
template <class OnReal, class OnWhole>
Output combined(const Operands& x, OnReal on_real, OnWhole on_whole) {
  Array y = Array::zeros(x.a.dtype, x.a.sizes);
  flat(y) = flat(x.a).binaryExpr(flat(x.b), on_real);
  for (std::size_t i = 0; i < y.whole.size(); ++i) {
    y.whole[i] = wrap_to(y.dtype, static_cast<int64_t>(on_whole(x.a.whole[i], x.b.whole[i])));
  }
  return {.value = std::move(y)};
}

/// For the ops that divide with a whole quotient.
template <class OnReal, class OnWhole>
Outputs divided(const Args& args, OnReal on_real, OnWhole on_whole) {
  const Operands x = operands(args, common_type(args));
  const DType dtype = x.a.dtype;
  require(dtype != DType::boolean, "self and other must not both be bool");
  if (std::ranges::count(x.b.whole, 0) > 0) throw Undefined("an integer is divided by zero");
  Output y = combined(x, on_real, on_whole);
  for (std::size_t i = 0; i < x.a.whole.size(); ++i) {
    // The quotient does not fit its type.
    if (x.a.whole[i] == facts(dtype).lowest && x.b.whole[i] == -1) y.may_raise = true;
  }
  return outputs(std::move(y));
}

// The operators / and % trap on INT64_MIN and -1.
int64_t whole_fmod(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }
int64_t whole_trunc(int64_t a, int64_t b) {
  return b == -1 ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : a / b;
}

double real_fmod(double a, double b) { return std::fmod(a, b); }

/// a / b could round up to the next integer. Taking the exact remainder off first leaves a multiple of b.
double real_trunc(double a, double b) {
  if (!std::isfinite(a / b)) return a / b;
  return static_cast<double>(std::round((static_cast<long double>(a) - std::fmod(a, b)) / b));
}

/// Whether the floored quotient is one less than the truncated one, which leaves `rest`.
template <class T>
bool steps_down(T rest, T b) {
  return (rest < 0 && b > 0) || (rest > 0 && b < 0);
}

Outputs floor_divide(const Args& args) {
  Outputs y = divided(
      args, [](double a, double b) { return real_trunc(a, b) - (steps_down(real_fmod(a, b), b) ? 1 : 0); },
      [](int64_t a, int64_t b) { return whole_trunc(a, b) - (steps_down(whole_fmod(a, b), b) ? 1 : 0); });
  const Operands x = operands(args, y[0].value.dtype);
  for (int64_t i = 0; i < std::ssize(x.a.real); ++i) {
    // The floor of an infinite quotient is infinite, but Python's inf // 1 is NaN.
    if (std::isinf(x.a.real[i])) y[0].allow(i, Leeway::nonfinite);
  }
  return y;
}

void check_alpha(const Args& args, DType dtype) {
  require(args.get_if<bool>("alpha") == nullptr || dtype == DType::boolean,
          "a bool alpha needs a bool result, got {}", name(dtype));
  require(args.get_if<double>("alpha") == nullptr || is_floating(dtype),
          "a floating alpha needs a floating result, got {}", name(dtype));
  if (dtype == DType::boolean) return;
  const DTypeFacts& type = facts(dtype);
  const double alpha = args.number("alpha");
  const bool fits = is_floating(dtype) ? !std::isfinite(alpha) || std::abs(alpha) <= type.max
                                       : args.integer("alpha") <= type.highest &&
                                             args.integer("alpha") >= std::min(type.lowest, -type.highest);
  if (!fits) throw Undefined(text("alpha does not fit {}", type.name));
}

}  // namespace

Outputs add(const Args& args) {
  const DType dtype = common_type(args);
  const Operands x = operands(args, dtype);
  check_alpha(args, dtype);
  const double alpha = args.number("alpha");
  const uint64_t times = is_floating(dtype)        ? 0
                         : dtype == DType::boolean ? alpha != 0
                                                   : args.integer("alpha");
  Output y = combined(
      x, [=](double a, double b) { return std::fma(alpha, b, a); },
      [=](uint64_t a, uint64_t b) { return a + times * b; });
  const double largest = facts(promote(dtype, DType::float32)).max;
  for (int64_t i = 0; i < std::ssize(x.b.real); ++i) {
    // The product overflows on its own unless the kernel fuses it with the sum.
    if (std::isfinite(x.b.real[i]) && std::abs(alpha * x.b.real[i]) > largest) y.allow(i, Leeway::nonfinite);
  }
  return outputs(std::move(y));
}

Outputs mul(const Args& args) {
  return outputs(
      combined(operands(args, common_type(args)), std::multiplies<double>(), std::multiplies<uint64_t>()));
}

Outputs div(const Args& args) {
  if (!args.has("rounding_mode")) {
    const DType common = common_type(args);
    Operands x = operands(args, is_floating(common) ? common : DType::float32);
    flat(x.a) /= flat(x.b);
    return outputs(std::move(x.a));
  }
  const std::string& mode = args.word("rounding_mode");
  require(mode == "trunc" || mode == "floor", "rounding_mode must be None, 'trunc' or 'floor', got '{}'",
          mode);
  return mode == "floor" ? floor_divide(args) : divided(args, real_trunc, whole_trunc);
}

Outputs remainder(const Args& args) {
  const auto floored = [](auto rest, auto b) { return steps_down(rest, b) ? rest + b : rest; };
  return divided(
      args, [=](double a, double b) { return floored(real_fmod(a, b), b); },
      [=](int64_t a, int64_t b) { return floored(whole_fmod(a, b), b); });
}

Outputs fmod(const Args& args) { return divided(args, real_fmod, whole_fmod); }

Outputs where(const Args& args) {
  const Array& condition = args.tensor("condition");
  const bool deprecated = condition.dtype == DType::uint8;
  require(condition.dtype == DType::boolean || deprecated, "condition must be bool, got {}",
          name(condition.dtype));
  const Shape sizes = broadcast_sizes(condition.sizes,
                                      broadcast_sizes(args.tensor("self").sizes, args.tensor("other").sizes));
  const Array chosen = broadcast_to(condition, sizes);
  const Array a = converted(args.tensor("self"), common_type(args), sizes);
  Output y{.value = converted(args.tensor("other"), a.dtype, sizes), .may_raise = deprecated};
  for (std::size_t i = 0; i < chosen.whole.size(); ++i) {
    if (chosen.whole[i] == 0) continue;
    if (is_whole(a.dtype)) {
      y.value.whole[i] = a.whole[i];
    } else {
      y.value.real[i] = a.real[i];
    }
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
