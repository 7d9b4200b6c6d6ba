#include "reference/activation_backward.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/operands.h"

namespace crossref::reference {
namespace {

struct Slope {
  double value;
  double cancels = 0;
};

BroadcastOperands with_gradient(const Args& args, const char* input = "self",
                                const char* gradient = "grad_output") {
  BroadcastOperands x = read_operands(args, {gradient, input});
  // Autograd never makes such a call.
  x.may_raise = args.tensor(gradient).sizes != args.tensor(input).sizes;
  return x;
}

double sigmoid_of(double x) { return std::exp(std::min(x, 0.0)) / (1 + std::exp(-std::abs(x))); }

/// The backward formula of an activation whose derivative is made of exponentials.
Outputs smooth(const BroadcastOperands& x, const std::function<Slope(double)>& slope) {
  // At an infinity, use the derivative's limit. 1e100 is large enough to reach it, and its cube is still
  // finite.
  const auto at = [&](double input) { return slope(std::clamp(input, -1e100, 1e100)); };
  Output y = combine(x, {.real = [&](Reals v) { return v[0] * at(v[1]).value; }});
  const DTypeFacts& accumulator = facts(promote(x.dtype, DType::float32));
  y.cancels = each_real(x, [&](Reals v) {
    // An exponential below the accumulator's normal range may be flushed before it is multiplied.
    const double flushed =
        std::ldexp(1 + std::min(std::abs(v[1]), 1e3), accumulator.min_exponent + accumulator.precision);
    return std::abs(v[0]) * (at(v[1]).cancels + flushed);
  });
  // An infinity may be multiplied by a factor that has underflowed to zero.
  allow_where(y, x, Leeway::nonfinite, [](Reals v) { return std::isinf(std::abs(v[0]) + std::abs(v[1])); });
  return outputs(std::move(y));
}

/// The backward formula of a piecewise activation. For a NaN input, a kernel may either take the branch that
/// the comparisons select or return NaN.
Outputs piecewise(const BroadcastOperands& x, const ElementRules& rules) {
  Output y = combine(x, rules);
  allow_where(y, x, Leeway::nonfinite, [](Reals v) { return std::isnan(v[1]); });
  return outputs(std::move(y));
}

/// The derivative of x * gate(x). Kernels compute the gate's derivative from 1 - gate or 1 - gate^2, which
/// cancels until the gate saturates and makes it exactly 0. `inner` is the factor that multiplies that
/// difference.
Slope gated_slope(double x, double gate, double gate_slope, double inner) {
  return {gate + x * gate_slope, gate + (std::abs(x) < 40 ? std::abs(x) * inner : 0)};
}

Slope gelu_slope(double x) {
  const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
  // Kernels compute (1 + erf) / 2, whose two terms cancel below zero.
  return {std::erfc(-x / std::numbers::sqrt2) / 2 + x * density, 1};
}

Slope approximate_gelu_slope(double x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  const double u = 2 * scale * (x + 0.044715 * x * x * x);
  const double du = 2 * scale * (1 + 3 * 0.044715 * x * x);
  // Kernels compute 1 + tanh and 1 - tanh^2, in which terms cancel until tanh has saturated.
  return {sigmoid_of(u) * (1 + x * sigmoid_of(-u) * du), 1 + (std::abs(u) < 40 ? std::abs(x) * du / 4 : 0)};
}

Outputs shrink_backward(const Args& args, const char* gradient) {
  const double reach = args.number("lambd");
  return piecewise(with_gradient(args, "self", gradient),
                   {.real = [=](Reals v) { return std::abs(v[1]) <= reach ? 0 : v[0]; }});
}

void require_one_dtype(const Args& args, const OperandNames& names) {
  const DType dtype = args.tensor("self").dtype;
  for (const std::string& operand : names) {
    require(args.tensor(operand).dtype == dtype, "{} must be {}, got {}", operand, name(dtype),
            name(args.tensor(operand).dtype));
  }
}

}  // namespace

Outputs sigmoid_backward(const Args& args) {
  return outputs(combine(with_gradient(args, "output"),
                         {.real = [](Reals v) { return v[0] * (1 - v[1]) * v[1]; },
                          .complex = [](Complexes v) { return v[0] * std::conj((1.0L - v[1]) * v[1]); }}));
}

Outputs tanh_backward(const Args& args) {
  return outputs(combine(with_gradient(args, "output"),
                         {.real = [](Reals v) { return v[0] * ((1 - v[1]) * (1 + v[1])); },
                          .complex = [](Complexes v) { return v[0] * std::conj(1.0L - v[1] * v[1]); }}));
}

Outputs gelu_backward(const Args& args) {
  const std::string& approximate = args.word("approximate");
  require(approximate == "none" || approximate == "tanh", "approximate must be 'none' or 'tanh', got '{}'",
          approximate);
  return smooth(with_gradient(args), approximate == "tanh" ? approximate_gelu_slope : gelu_slope);
}

Outputs silu_backward(const Args& args) {
  return smooth(with_gradient(args), [](double v) {
    const double gate = sigmoid_of(v);
    return gated_slope(v, gate, gate * sigmoid_of(-v), gate);
  });
}

Outputs mish_backward(const Args& args) {
  return smooth(with_gradient(args), [](double x) {
    const double soft = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    return gated_slope(x, std::tanh(soft), sigmoid_of(x) / std::pow(std::cosh(soft), 2), sigmoid_of(x));
  });
}

Outputs softplus_backward(const Args& args) {
  const double beta = args.number("beta");
  const double limit = args.number("threshold");
  const BroadcastOperands x = with_gradient(args);
  Outputs y = smooth(x, [=](double v) { return Slope{v * beta > limit ? 1 : sigmoid_of(v * beta)}; });
  // The slope jumps at the threshold, and a rounded product may fall on either side.
  allow_where(y[0], x, Leeway::any, [&](Reals v) {
    const double product = v[1] * beta;
    return round_to(promote(x.dtype, DType::float32), product) != product &&
           std::abs(product - limit) < std::abs(limit) * 0x1p-22;
  });
  return y;
}

Outputs elu_backward(const Args& args) {
  const double alpha = args.number("alpha");
  const double scale = args.number("scale");
  const double input_scale = args.number("input_scale");
  const bool is_result = args.flag("is_result");
  require(!is_result || alpha >= 0, "the result does not tell the input's sign if alpha is negative");
  const BroadcastOperands x = with_gradient(args, "self_or_result");
  Outputs y = piecewise(x, {.real = [=](Reals v) {
                          const double below =
                              is_result ? v[1] + alpha * scale : alpha * scale * std::exp(v[1] * input_scale);
                          return v[0] * (v[1] <= 0 ? input_scale * below : scale);
                        }});
  // An infinite gradient may be multiplied by an exponential that has underflowed to zero.
  allow_where(y[0], x, Leeway::nonfinite, [](Reals v) { return std::isinf(v[0]) && v[1] < 0; });
  const DTypeFacts& accumulator = facts(promote(x.dtype, DType::float32));
  const double flushed =
      std::ldexp(input_scale * alpha * scale, accumulator.min_exponent + accumulator.precision);
  y[0].cancels = each_real(x, [=](Reals v) { return v[0] * flushed; });
  return y;
}

Outputs threshold_backward(const Args& args) {
  const BroadcastOperands x = with_gradient(args);
  require(x.dtype != DType::boolean, "grad_output and self must not both be bool");
  const Array limit = as_array(args, "threshold");
  if (is_whole(x.dtype) && (!is_whole(limit.dtype) || !number_fits(args, "threshold", x.dtype))) {
    throw Undefined(text("threshold is no value of {}", name(x.dtype)));
  }
  return piecewise(x, {.real = [&](Reals v) { return v[1] <= limit.at(0) ? 0 : v[0]; },
                       .whole = [&](IntegerOperands v) { return v[1] <= limit.whole[0] ? 0 : v[0]; }});
}

Outputs leaky_relu_backward(const Args& args) {
  const double slope = args.number("negative_slope");
  require(!args.flag("self_is_result") || slope >= 0,
          "the result does not tell the input's sign if negative_slope is negative");
  return piecewise(with_gradient(args), {.real = [=](Reals v) { return v[1] > 0 ? v[0] : v[0] * slope; }});
}

Outputs hardtanh_backward(const Args& args) {
  const double low = args.number("min_val");
  const double high = args.number("max_val");
  return piecewise(with_gradient(args),
                   {.real = [=](Reals v) { return v[1] <= low || v[1] >= high ? 0 : v[0]; }});
}

Outputs hardsigmoid_backward(const Args& args) {
  return piecewise(with_gradient(args), {.real = [](Reals v) { return std::abs(v[1]) < 3 ? v[0] / 6 : 0; }});
}

Outputs hardswish_backward(const Args& args) {
  return piecewise(with_gradient(args), {.real = [](Reals v) {
                     return v[1] <= -3 ? 0 : v[1] < 3 ? v[0] * (v[1] / 3 + 0.5) : v[0];
                   }});
}

Outputs hardshrink_backward(const Args& args) { return shrink_backward(args, "grad_out"); }
Outputs softshrink_backward(const Args& args) { return shrink_backward(args, "grad_output"); }

Outputs logit_backward(const Args& args) {
  const bool clamps = args.has("eps") && args.number("eps") >= 0;
  const double eps = clamps ? args.number("eps") : 0;
  const BroadcastOperands x = with_gradient(args);
  Outputs y = piecewise(x, {.real = [=](Reals v) -> double {
                          if (v[1] < eps || v[1] > 1 - eps) return clamps ? 0 : NAN;
                          return v[0] / std::abs(v[1] * (1 - v[1]));
                        }});
  // At -0, a kernel may return an infinity of either sign.
  allow_where(y[0], x, Leeway::nonfinite,
              [=](Reals v) { return v[1] == 0 && std::signbit(v[1]) && eps == 0; });
  // The slope jumps at each bound, which a kernel may round to the input's type.
  allow_where(y[0], x, Leeway::any, [&](Reals v) {
    return std::ranges::any_of(std::array{eps, 1 - eps}, [&](double bound) {
      return v[1] != bound && v[1] == round_to(x.dtype, bound);
    });
  });
  return y;
}

Outputs prelu_kernel(const Args& args) {
  require_one_dtype(args, {"weight"});
  return outputs(combine(read_operands(args, {"self", "weight"}),
                         {.real = [](Reals v) { return v[0] > 0 ? v[0] : v[0] * v[1]; }}));
}

Outputs prelu_kernel_backward(const Args& args) {
  require_one_dtype(args, {"grad_output", "weight"});
  const BroadcastOperands x = read_operands(args, {"grad_output", "self", "weight"});
  return outputs(std::move(piecewise(x, {.real = [](Reals v) { return v[1] > 0 ? v[0] : v[0] * v[2]; }})[0]),
                 combine(x, {.real = [](Reals v) { return v[1] > 0 ? 0 : v[0] * v[1]; }}));
}

}  // namespace crossref::reference
