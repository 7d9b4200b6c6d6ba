// Floating-point arithmetic. A half type is computed in float, a half at a time, and rounded back.
//
// An `.approx` instruction gives the exact result if a float can hold that. Otherwise it errs within the
// bound that PTX documents, by an amount that depends on its operands and on the launch's seed.
#include <algorithm>
#include <functional>
#include <limits>
#include <numbers>

#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

using Arguments = std::array<Register, 3>;
/// Computes in float, or in double for f64.
using Formula = std::function<Register(const Arguments&)>;

/// Decodes the operands, `.ftz`, `.sat` and `.relu` around a formula.
void finish_formula(Decoder& d, Type type, std::size_t arity, const Formula& formula) {
  const bool flushes = d.take("ftz") && type != f64, saturates = d.take("sat"), rectifies = d.take("relu");
  require(type.is_float() && (type != f64 || (!saturates && !rectifies)));
  Arguments given, halves;
  for (std::size_t i = 0; i < arity; ++i) given[i] = d.source(i + 1, type);
  for (int half = 0; half < (type.is_pair ? 2 : 1); ++half) {
    Arguments arguments;
    for (std::size_t i = 0; i < arity; ++i) arguments[i] = as_single(d, given[i], type, half, flushes);
    Register result = formula(arguments);
    if (saturates) result = saturated(d, result);
    if (rectifies) result = rectified(d, result);
    if (type.is_half()) result = as_half(d, result, type);
    halves[half] = flushes ? flushed(d, result, type) : result;
  }
  d.finish(type.is_pair ? packed(d, halves[0], halves[1]) : halves[0], type);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Applies an expression of a, b and c in float or in double.
#define BY_PRECISION(expression, x, ...)                                                          \
  (type == f64 ? d.apply([](double a, [[maybe_unused]] double b,                                  \
                            [[maybe_unused]] double c) -> double { return expression; },          \
                         x __VA_OPT__(, ) __VA_ARGS__)                                            \
               : d.apply([](float a, [[maybe_unused]] float b,                                    \
                            [[maybe_unused]] float c) -> float { return canonical(expression); }, \
                         x __VA_OPT__(, ) __VA_ARGS__))
// NOLINTEND(bugprone-macro-parentheses)

Register number(Decoder& d, double value, Type type) {
  return type == f64 ? d.constant(std::bit_cast<u64>(value), true)
                     : d.constant(std::bit_cast<u32>(static_cast<float>(value)));
}

Register directed(Decoder& d, Type type, Arithmetic operation, Rounding rounding, const Arguments& x) {
  const auto compute = []<class T>() {
    return [](T a, T b, T c, Mode mode) {
      return with_rounding(static_cast<Arithmetic>(mode.value >> 8), a, b, c,
                           static_cast<Rounding>(mode.value & 255));
    };
  };
  const u32 mode = static_cast<u32>(operation) << 8 | static_cast<u32>(rounding);
  return type == f64 ? d.apply_scalar(compute.operator()<double>(), x[0], x[1], x[2], mode)
                     : d.apply_scalar(compute.operator()<float>(), x[0], x[1], x[2], mode);
}

/// add, sub, mul, fma and mad.
void arithmetic(Decoder& d) {
  const Rounding rounding = d.take_rounding().value_or(Rounding::nearest);
  const Type type = d.take_type();
  require(!type.is_half() || rounding == Rounding::nearest);
  const bool adds = d.opcode() == "add", subtracts = d.opcode() == "sub", multiplies = d.opcode() == "mul";
  finish_formula(d, type, adds || subtracts || multiplies ? 2 : 3, [&](Arguments x) {
    // A float has enough digits that these round to a half type as the exact result would.
    if (rounding == Rounding::nearest) {
      if (adds) return BY_PRECISION(a + b, x[0], x[1]);
      if (subtracts) return BY_PRECISION(a - b, x[0], x[1]);
      if (multiplies) return BY_PRECISION(a * b, x[0], x[1]);
      if (!type.is_half()) return BY_PRECISION(std::fma(a, b, c), x[0], x[1], x[2]);
      return d.apply([](float a, float b, float c) { return fma_for_halves(a, b, c); }, x[0], x[1], x[2]);
    }
    if (adds || subtracts) x = {x[1], number(d, adds ? 1 : -1, type), x[0]};
    // This is the zero that leaves the sign of a zero product as it is.
    if (multiplies) x[2] = number(d, rounding == Rounding::down ? 0.0 : -0.0, type);
    if (type == f64) return directed(d, type, Arithmetic::fma, rounding, x);
    return d.apply([](float a, float b, float c,
                      Mode mode) { return directed_fma(a, b, c, static_cast<Rounding>(mode.value)); },
                   x[0], x[1], x[2], static_cast<u32>(rounding));
  });
}

/// A number between -1 and 1.
inline double noise(float a, float b, u32 seed) {
  u32 hash = (std::bit_cast<u32>(a) ^ seed) * 0x9e3779b1U + std::bit_cast<u32>(b);
  hash = (hash ^ hash >> 15) * 0x85ebca6bU;
  return static_cast<i32>((hash ^ hash >> 13) * 0xc2b2ae35U) * 0x1p-31;
}

/// Moves a result by some units in the last place of a float before it is rounded, which adds half a unit.
inline float off_by(double exact, double units) {
  const auto near = static_cast<float>(exact);
  const float unit =
      std::bit_cast<float>(std::bit_cast<u32>(static_cast<float>(exact * (1 - 0x1p-22))) & 0x7f800000U);
  const auto moved = static_cast<float>(exact + units * 0x1p-23 * unit);
  return canonical(near == exact || std::fabs(moved) > std::numeric_limits<float>::max() ? near : moved);
}

/// The same for a function whose bound is no number of units.
float off_by_absolute(double exact, double error, double limit) {
  const auto near = static_cast<float>(exact);
  return near == exact ? near : canonical(static_cast<float>(std::clamp(exact + error, -limit, limit)));
}

Register seed(Decoder& d) { return d.preset(Preset::Kind::seed); }

void divide_floats(Decoder& d) {
  const int approximation = d.take_one_of({"full", "approx"});
  const std::optional<Rounding> rounding = approximation < 0 ? d.take_rounding() : std::nullopt;
  const Type type = d.take_type();
  require(type == f32 || (type == f64 && rounding));
  finish_formula(d, type, 2, [&](Arguments x) {
    if (rounding == Rounding::nearest) return BY_PRECISION(a / b, x[0], x[1]);
    if (rounding) return directed(d, type, Arithmetic::divide, *rounding, x);
    // div.approx multiplies by the reciprocal, which is flushed to zero.
    if (approximation == 1)
      x[1] = d.apply([](float b) { return std::fabs(b) > 0x1p126F ? b * 0x1p126F : b; }, x[1]);
    return d.apply([](float a, float b, u32 s) { return off_by(double{a} / b, noise(a, b, s)); }, x[0], x[1],
                   seed(d));
  });
}

/// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 use only the upper halves of their operand and result.
Register coarse_double(Decoder& d, Register x, bool takes_root) {
  const auto compute = [](u64 bits, Mode root) {
    const auto upper = [](u64 value) {
      return value & ((value >> 52 & 0x7ff) == 0 ? u64{1} << 63 : ~u64{0} << 32);
    };
    const auto a = std::bit_cast<double>(upper(bits));
    const double result = 1 / (root.value != 0 ? std::sqrt(a) : a);
    return std::isnan(result) || std::isnan(std::bit_cast<double>(bits)) ? u64{0x7fffffff} << 32
                                                                         : upper(std::bit_cast<u64>(result));
  };
  return d.apply_scalar(compute, x, {}, {}, takes_root ? 1 : 0);
}

/// rcp, sqrt and rsqrt.
void reciprocal_or_root(Decoder& d) {
  const bool is_root = d.opcode() == "sqrt", is_reciprocal = d.opcode() == "rcp";
  const std::optional<Rounding> rounding = is_root || is_reciprocal ? d.take_rounding() : std::nullopt;
  const Type type = d.take_type();
  require((rounding || d.take("approx")) && !type.is_half());
  if (type == f64 && !rounding) {
    const Register x = d.source(1, type);
    require(!is_root);
    return d.finish(d.take("ftz") ? coarse_double(d, x, !is_reciprocal)
                                  : d.apply_scalar([](double a) { return 1 / std::sqrt(a); }, x),
                    type);
  }
  finish_formula(d, type, 1, [&](const Arguments& x) {
    if (rounding == Rounding::nearest)
      return is_root ? BY_PRECISION(std::sqrt(a), x[0]) : BY_PRECISION(1 / a, x[0]);
    if (rounding && is_root) return directed(d, type, Arithmetic::root, *rounding, x);
    if (rounding) return directed(d, type, Arithmetic::divide, *rounding, {number(d, 1, type), x[0]});
    if (is_root)
      return d.apply([](float a, u32 s) { return off_by(std::sqrt(double{a}), noise(a, 0, s) / 2); }, x[0],
                     seed(d));
    if (is_reciprocal)
      return d.apply([](float a, u32 s) { return off_by(1 / double{a}, noise(a, 0, s) / 2); }, x[0], seed(d));
    return d.apply([](float a, u32 s) { return off_by(1 / std::sqrt(double{a}), noise(a, 0, s) / 2); }, x[0],
                   seed(d));
  });
}

/// 2^x to about 40 bits, in a form that can be vectorized.
inline double power_of_two(float x) {
  const double limited = x < -200 ? -200 : x > 200 ? 200 : x;
  const double shifted = limited + 0x1.8p52, rest = (limited - (shifted - 0x1.8p52)) * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 10
  for (int term = 10; term > 0; --term) series = 1 + series * (rest * (1.0 / term));
  return series * std::bit_cast<double>((std::bit_cast<u64>(shifted) + 1023) << 52);
}

/// ex2, lg2, sin, cos and tanh.
void transcendental(Decoder& d) {
  const Type type = d.take_type();
  require(d.take("approx") && type != f64);
  finish_formula(d, type, 1, [&](const Arguments& x) {
    if (d.opcode() == "ex2") {
      // Half a unit of a float16 is 4096 units of a float.
      const auto raise = [](float a, u32 s, Mode units) {
        return off_by(power_of_two(a), noise(a, 0, s) * units.value);
      };
      return d.apply(raise, x[0], seed(d), {}, type.is_half() ? 4096 : 1);
    }
    const auto compute = [](float a, u32 s, Mode initial) {
      const double error = noise(a, 0, s), value = a;
      switch (initial.value) {
        case 'l':
          return a > 0.5F && a < 2 ? off_by_absolute(std::log2(value), error * 0x1p-23, 1)
                                   : off_by(std::log2(value), error);
        case 't':
          return off_by_absolute(std::tanh(value),
                                 std::fabs(a) < 0x1p-126F ? 0 : std::tanh(value) * error * 0x1p-13, 1);
        default:
          return off_by_absolute(initial.value == 's' ? std::sin(value) : std::cos(value), error * 0x1p-22,
                                 1);
      }
    };
    return d.apply_scalar(compute, x[0], seed(d), {}, d.opcode()[0]);
  });
}

/// A NaN loses to a number unless `keeps_nan`, and -0 is less than +0.
template <class T, bool is_least>
T float_extreme(T a, T b, Mode keeps_nan) {
  const auto x = std::bit_cast<Bits<T>>(a), y = std::bit_cast<Bits<T>>(b);
  const T ordered = a == b ? std::bit_cast<T>(is_least ? x | y : x & y) : (is_least ? a < b : a > b) ? a : b;
  return canonical(keeps_nan.value != 0 ? (std::isnan(a) ? a : ordered) : (std::isnan(b) ? a : ordered));
}

void float_min_or_max(Decoder& d) {
  const u32 keeps_nan = d.take("NaN") ? 1 : 0;
  const bool xors_signs = d.take("xorsign");
  if (xors_signs) d.require_architecture(89);
  const Type type = d.take_type();
  require(!xors_signs || (d.take("abs") && type != f64));
  finish_formula(d, type, 2, [&](const Arguments& given) {
    Arguments x = given;
    for (int i = 0; xors_signs && i < 2; ++i) x[i] = d.apply([](float a) { return std::fabs(a); }, x[i]);
    const auto choose = [&]<class T>() {
      return d.opcode() == "min"
                 ? d.apply([](T a, T b, Mode mode) { return float_extreme<T, true>(a, b, mode); }, x[0], x[1],
                           {}, keeps_nan)
                 : d.apply([](T a, T b, Mode mode) { return float_extreme<T, false>(a, b, mode); }, x[0],
                           x[1], {}, keeps_nan);
    };
    const Register chosen = type == f64 ? choose.operator()<double>() : choose.operator()<float>();
    if (!xors_signs) return chosen;
    return d.apply([](float magnitude, u32 a,
                      u32 b) { return canonical(std::copysign(magnitude, std::bit_cast<float>(a ^ b))); },
                   chosen, given[0], given[1]);
  });
}

void float_sign(Decoder& d) {
  const Type type = d.take_type();
  finish_formula(d, type, 1, [&](const Arguments& x) {
    return d.opcode() == "neg" ? BY_PRECISION(-a, x[0]) : BY_PRECISION(a != a ? a : std::fabs(a), x[0]);
  });
}

void copy_sign(Decoder& d) {
  const Type type = d.take_type();
  require(!type.is_half());
  const Register sign = d.source(1, type), magnitude = d.source(2, type);
  d.finish(type == f64 ? d.apply([](double a, double b) { return std::copysign(b, a); }, sign, magnitude)
                       : d.apply([](float a, float b) { return std::copysign(b, a); }, sign, magnitude),
           type);
}

void test_class(Decoder& d) {
  enum Class : std::uint8_t { normal = 1, subnormal = 2, infinite = 4, nan = 8 };
  constexpr u32 wanted[] = {normal | subnormal, infinite, normal | subnormal | infinite, nan, normal,
                            subnormal};
  const int test = d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.take_type();
  require(test >= 0 && !type.is_half());
  // PTX counts zero as normal.
  const auto is_in = []<class T>() {
    return [](T a, Mode classes) {
      return (classes.value & (std::isnan(a)                ? nan
                               : std::isinf(a)              ? infinite
                               : a == 0 || std::isnormal(a) ? normal
                                                            : subnormal)) != 0;
    };
  };
  const Register x = d.source(1, type);
  d.finish(type == f64 ? d.apply_scalar(is_in.operator()<double>(), x, {}, {}, wanted[test])
                       : d.apply_scalar(is_in.operator()<float>(), x, {}, {}, wanted[test]),
           pred);
}

#undef BY_PRECISION

}  // namespace

const Opcodes& float_opcodes() {
  static const Opcodes opcodes = {
      {"add", arithmetic},         {"sub", arithmetic},          {"mul", arithmetic},
      {"fma", arithmetic},         {"mad", arithmetic},          {"div", divide_floats},
      {"rcp", reciprocal_or_root}, {"sqrt", reciprocal_or_root}, {"rsqrt", reciprocal_or_root},
      {"ex2", transcendental},     {"lg2", transcendental},      {"sin", transcendental},
      {"cos", transcendental},     {"tanh", transcendental},     {"min", float_min_or_max},
      {"max", float_min_or_max},   {"abs", float_sign},          {"neg", float_sign},
      {"copysign", copy_sign},     {"testp", test_class}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
