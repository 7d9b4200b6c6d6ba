// The hinge losses between the scores of a row's targets and those of its other classes.
#include <algorithm>
#include <cmath>

#include "reference/loss.h"
#include "reference/loss_reduction.h"

namespace crossref::reference {
namespace {

/// The score at `right` should beat the one at `wrong` by the margin.
struct Hinge {
  int64_t right;
  int64_t wrong;
  double weight = 1;
};

struct Hinges {
  int64_t rows = 1;
  int64_t classes = 1;
  Shape sizes;  ///< The sizes of the unreduced losses.
  double margin = 1;
  bool squared = false;
  std::vector<Hinge> all;
};

Hinges rows_of(const Args& args) {
  const Array& x = args.tensor("self");
  const DType labels = args.tensor("target").dtype;
  require_common_dtype(x);
  require(x.rank() <= 2 && (x.rank() == 0 || x.sizes.back() > 0),
          "self must have at most 2 dimensions, and a class, got {}", bracketed(x.sizes));
  if (!is_floating(x.dtype) || labels != DType::int64)
    throw Undefined("self is not floating, or target not int64");
  return {.rows = x.rank() == 2 ? x.sizes[0] : 1, .classes = x.rank() > 0 ? x.sizes.back() : 1};
}

Hinges one_target(const Args& args) {
  Hinges hinges = rows_of(args);
  const Array& target = args.tensor("target");
  require(target.rank() <= 1 && target.numel() == hinges.rows, "target must have sizes [{}], got {}",
          hinges.rows, bracketed(target.sizes));
  const double p = args.number("p");
  if (p != std::floor(p)) throw Undefined("p is no integer");
  require(p == 1 || p == 2, "p must be 1 or 2, got {}", p);
  hinges.sizes = target.sizes;
  hinges.margin = args.number("margin");
  hinges.squared = p == 2;
  const std::vector<double> weights = class_weights(args, hinges.classes);
  for (int64_t row = 0; row < hinges.rows; ++row) {
    const int64_t label = target.whole[row];
    const int64_t first = row * hinges.classes;
    require(label >= 0 && label < hinges.classes, "a target must lie in [0, {}), got {}", hinges.classes,
            label);
    for (int64_t other = 0; other < hinges.classes; ++other) {
      if (other != label) hinges.all.push_back({first + label, first + other, weights[label]});
    }
  }
  return hinges;
}

/// The hinges of the multilabel loss. It also marks the targets in `is_target`.
Hinges many_targets(const Args& args, Array& is_target) {
  Hinges hinges = rows_of(args);
  const Array& x = args.tensor("self");
  const Array& target = args.tensor("target");
  require(target.sizes == x.sizes || (x.rank() < 2 && target.rank() < 2 && target.numel() == x.numel()),
          "target must have sizes {}, got {}", bracketed(x.sizes), bracketed(target.sizes));
  if (x.rank() == 2) hinges.sizes = {hinges.rows};
  is_target = Array::zeros(x.dtype, target.sizes);
  for (const int64_t label : target.whole)
    require(label >= -1 && label < hinges.classes, "a target must lie in [-1, {}), got {}", hinges.classes,
            label);
  for (int64_t first = 0; first < x.numel(); first += hinges.classes) {
    const int64_t end = first + hinges.classes;
    Shape marked;
    for (int64_t i = first; i < end && target.whole[i] >= 0; ++i) marked.push_back(first + target.whole[i]);
    for (const int64_t right : marked) is_target.real[right] = 1;
    for (const int64_t right : marked) {
      for (int64_t wrong = first; wrong < end; ++wrong) {
        if (is_target.real[wrong] == 0) hinges.all.push_back({right, wrong});
      }
    }
  }
  return hinges;
}

Output forward(const Args& args, const Hinges& hinges) {
  const Array& x = args.tensor("self");
  std::vector<long double> sums(hinges.rows);
  for (const auto& [right, wrong, weight] : hinges.all) {
    const double gap = hinges.margin + (x.real[wrong] - x.real[right]);
    if (gap > 0 || std::isnan(gap))
      sums[right / hinges.classes] += weight * (hinges.squared ? gap * gap : gap);
  }
  Output losses{.value = Array::zeros(x.dtype, hinges.sizes)};
  for (int64_t row = 0; row < hinges.rows; ++row)
    losses.value.real[row] = static_cast<double>(sums[row] / hinges.classes);
  return reduced_losses(args, std::move(losses), static_cast<double>(hinges.rows));
}

Outputs backward(const Args& args, const Hinges& hinges) {
  const Array& x = args.tensor("self");
  const std::vector<double> grads = loss_gradients(args, hinges.sizes, static_cast<double>(hinges.rows));
  const double roundoff = std::ldexp(2.0, -facts(x.dtype).precision);
  Output y{.value = Array::zeros(x.dtype, x.sizes)};
  for (const auto& [right, wrong, weight] : hinges.all) {
    const double gap = hinges.margin + (x.real[wrong] - x.real[right]);
    // Near the hinge, rounding decides which side a kernel takes. A NaN is on neither side.
    const double noise =
        roundoff * (std::abs(hinges.margin) + std::abs(x.real[wrong]) + std::abs(x.real[right]));
    if (std::isnan(gap) || (!hinges.squared && gap != 0 && std::abs(gap) < noise)) {
      y.allow(right, Leeway::any);
      y.allow(wrong, Leeway::any);
    }
    if (!(gap > 0)) continue;
    const double slope = weight * (hinges.squared ? 2 * gap : 1) / static_cast<double>(hinges.classes);
    y.value.real[wrong] += slope;
    y.value.real[right] -= slope;
  }
  for (int64_t i = 0; i < x.numel(); ++i) y.value.real[i] *= grads[i / hinges.classes];
  return outputs(std::move(y));
}

}  // namespace

Outputs multi_margin_loss(const Args& args) { return outputs(forward(args, one_target(args))); }

Outputs multi_margin_loss_backward(const Args& args) { return backward(args, one_target(args)); }

Outputs multilabel_margin_loss_forward(const Args& args) {
  Output is_target{.exact = true};
  Output loss = forward(args, many_targets(args, is_target.value));
  return outputs(std::move(loss), std::move(is_target));
}

Outputs multilabel_margin_loss_backward(const Args& args) {
  Array is_target;
  const Hinges hinges = many_targets(args, is_target);
  const Array& saved = args.tensor("is_target");
  const auto agree = [](double a, double b) { return std::abs(a - b) < 0.5; };
  if (saved.dtype != is_target.dtype || saved.sizes != is_target.sizes ||
      !std::ranges::equal(saved.real, is_target.real, agree))
    throw Undefined("is_target is no result of the forward op");
  return backward(args, hinges);
}

}  // namespace crossref::reference
