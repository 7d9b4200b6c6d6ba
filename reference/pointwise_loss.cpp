// The losses that compare each element with its own target.
#include <algorithm>
#include <cmath>

#include "reference/loss.h"
#include "reference/loss_reduction.h"

namespace crossref::reference {
namespace {

/// One element of a call.
struct Point {
  double x;
  double target;
  double pos_weight;
};

/// One element's loss or derivative.
struct Term {
  double value;
  double cancels = 0;
  Leeway leeway = Leeway::none;
};

using TermOf = std::function<Term(const Point&)>;

/// Whether the target must have the sizes and dtype of `self`.
enum class Target : uint8_t { like_self, any };

/// Zeros with the dtype and sizes of the losses.
Array blank_losses(const Args& args, Target rule) {
  const Array& x = args.tensor("self");
  const Array& target = args.tensor("target");
  require_common_dtype(x);
  require_common_dtype(target);
  const Shape sizes = broadcast_sizes(x.sizes, target.sizes);
  if (rule == Target::like_self && (x.sizes != target.sizes || x.dtype != target.dtype))
    throw Undefined("target has other sizes or another dtype than self");
  const DType dtype = result_type(x, target);
  if (!is_floating(dtype)) throw Undefined("neither self nor target is floating");
  return Array::zeros(dtype, sizes);
}

std::vector<double> spread(const Args& args, std::string_view what, const Array& like) {
  const Array* given = args.optional_tensor(what);
  if (given == nullptr) return std::vector<double>(like.numel(), 1);
  require_common_dtype(*given);
  return broadcast_to(is_whole(given->dtype) ? cast(*given, like.dtype) : *given, like.sizes).real;
}

/// Each term, times its weight and its factor.
Output terms(const Args& args, Array blank, const std::vector<double>& factors, const TermOf& term_of) {
  for (const char* what : {"weight", "pos_weight"}) {
    if (args.has(what) && args.tensor(what).dtype != blank.dtype)
      throw Undefined(text("{} has another dtype than self", what));
  }
  const std::vector<double> x = spread(args, "self", blank);
  const std::vector<double> target = spread(args, "target", blank);
  const std::vector<double> weight = spread(args, "weight", blank);
  const std::vector<double> pos_weight = spread(args, "pos_weight", blank);
  Output y{.value = std::move(blank)};
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const Term term = term_of({x[i], target[i], pos_weight[i]});
    y.value.real[i] = term.value * weight[i] * factors[i];
    y.cancels.push_back(std::abs(term.cancels * weight[i] * factors[i]));
    if (term.leeway != Leeway::none) y.allow(i, term.leeway);
  }
  return y;
}

Outputs forward(const Args& args, Target rule, const TermOf& loss) {
  Array blank = blank_losses(args, rule);
  const std::vector<double> ones(blank.numel(), 1);
  return outputs(
      reduced_losses(args, terms(args, std::move(blank), ones, loss), static_cast<double>(ones.size())));
}

Outputs backward(const Args& args, const TermOf& slope) {
  Array blank = blank_losses(args, Target::like_self);
  const std::vector<double> grads = loss_gradients(args, blank.sizes, static_cast<double>(blank.numel()));
  return outputs(terms(args, std::move(blank), grads, slope));
}

/// log(1 + exp(z))
double softplus(double z) { return std::max(z, 0.0) + std::log1p(std::exp(-std::abs(z))); }

double floored(double logarithm) { return std::max(logarithm, -100.0); }

bool is_probability(double value) { return value >= 0 && value <= 1; }

}  // namespace

Outputs mse_loss(const Args& args) {
  return forward(args, Target::any, [](const Point& p) { return Term{(p.x - p.target) * (p.x - p.target)}; });
}

Outputs mse_loss_backward(const Args& args) {
  return backward(args, [](const Point& p) { return Term{2 * (p.x - p.target)}; });
}

Outputs smooth_l1_loss(const Args& args) {
  const double beta = args.number("beta");
  require(beta >= 0, "beta must not be negative, got {}", beta);
  return forward(args, Target::any, [&](const Point& p) {
    const double gap = std::abs(p.x - p.target);
    return Term{gap < beta ? gap * gap / (2 * beta) : gap - beta / 2};
  });
}

Outputs smooth_l1_loss_backward(const Args& args) {
  const double beta = args.number("beta");
  if (!(beta >= 0)) throw Undefined("beta is negative");
  return backward(args, [&](const Point& p) {
    // With beta = 0 this is the L1 loss, which has no derivative where x equals the target.
    if (beta == 0 && p.x == p.target) return Term{.value = 0, .leeway = Leeway::any};
    return Term{std::clamp((p.x - p.target) / beta, -1.0, 1.0)};
  });
}

Outputs huber_loss(const Args& args) {
  const double delta = args.number("delta");
  require(delta > 0, "delta must be positive, got {}", delta);
  return forward(args, Target::like_self, [&](const Point& p) {
    const double gap = std::abs(p.x - p.target);
    return Term{gap < delta ? gap * gap / 2 : delta * (gap - delta / 2)};
  });
}

Outputs huber_loss_backward(const Args& args) {
  const double delta = args.number("delta");
  if (!(delta > 0)) throw Undefined("delta is not positive");
  return backward(args, [&](const Point& p) { return Term{std::clamp(p.x - p.target, -delta, delta)}; });
}

Outputs soft_margin_loss(const Args& args) {
  return forward(args, Target::like_self, [](const Point& p) { return Term{softplus(-p.x * p.target)}; });
}

Outputs soft_margin_loss_backward(const Args& args) {
  return backward(args, [](const Point& p) { return Term{-p.target / (1 + std::exp(p.x * p.target))}; });
}

Outputs binary_cross_entropy(const Args& args) {
  return forward(args, Target::like_self, [](const Point& p) {
    require(is_probability(p.x) && is_probability(p.target),
            "self and target must lie in [0, 1], got {} and {}", p.x, p.target);
    return Term{-p.target * floored(std::log(p.x)) - (1 - p.target) * floored(std::log1p(-p.x))};
  });
}

Outputs binary_cross_entropy_backward(const Args& args) {
  const bool in_float64 = args.tensor("self").dtype == DType::float64;
  return backward(args, [&](const Point& p) {
    if (!is_probability(p.x) || !is_probability(p.target))
      throw Undefined("self or target is no probability");
    constexpr double least = 1e-12;
    const double variance = p.x * (1 - p.x);
    const double slope = (p.x - p.target) / std::max(variance, least);
    // Each step rounds, even where the result is insensitive to the inputs. A float64 kernel may hold the
    // 1e-12 bound as a float32.
    return Term{.value = slope, .cancels = in_float64 && variance < least ? 0x1p24 * slope : slope};
  });
}

Outputs binary_cross_entropy_with_logits(const Args& args) {
  return forward(args, Target::like_self, [](const Point& p) {
    const double on = p.pos_weight * p.target;
    const double off = 1 - p.target;
    // Kernels take one logarithm, and compute softplus(x) as x + softplus(-x). That cancels, and turns an
    // infinity into NaN.
    return Term{.value = (on == 0 ? 0 : on * softplus(-p.x)) + (off == 0 ? 0 : off * softplus(p.x)),
                .cancels = softplus(-p.x),
                .leeway = std::isinf(p.x) ? Leeway::nonfinite : Leeway::none};
  });
}

}  // namespace crossref::reference
