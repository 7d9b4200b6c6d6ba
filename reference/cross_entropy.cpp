#include "reference/cross_entropy.h"

#include <algorithm>
#include <cmath>

#include "reference/loss_reduction.h"

namespace crossref::reference {
namespace {

/// The logits of one prediction, which lie `step` apart.
class Logits {
 public:
  Logits(const double* first, int64_t classes, int64_t step) : first_(first), step_(step) {
    for (int64_t c = 0; c < classes; ++c) max_ = std::max(max_, first[c * step]);
    long double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum += std::exp(first[c * step] - max_);
    log_sum_ = static_cast<double>(std::log(sum));
  }

  /// -log(softmax). It is NaN for every class if a logit is NaN or +inf, or if all are -inf.
  [[nodiscard]] double loss_of(int64_t c) const { return log_sum_ - (first_[c * step_] - max_); }

  /// Kernels round the sum, which is at least 1, and many round max + log(sum) before they subtract a logit.
  [[nodiscard]] double cancels() const { return std::isfinite(max_) ? 1 + std::abs(max_) : 0; }

 private:
  const double* first_;
  int64_t step_;
  double max_ = -HUGE_VAL;
  double log_sum_ = 0;
};

/// One prediction's loss, as a sum over classes.
struct Loss {
  long double value = 0;
  double cancels = 0;
  Leeway leeway = Leeway::none;

  void add(const Logits& logits, int64_t c, double share) {
    const double term = logits.loss_of(c);
    value += share * term;
    cancels += std::abs(share) * logits.cancels();
    // A logit of -inf with a target probability of 0 gives 0 * inf. ATen returns NaN, and other kernels skip
    // the term.
    if (std::isinf(term) && share == 0) leeway = Leeway::any;
    if (!std::isfinite(term)) leeway = std::max(leeway, Leeway::nonfinite);
  }
};

/// Validates the call, and returns the sizes of the unreduced losses.
Shape validated(const Args& args, int64_t dim, bool soft) {
  const Array& x = args.tensor("self");
  const Array& target = args.tensor("target");
  require_common_dtype(x);
  if (x.rank() == 0) throw Undefined("self has no dimension of classes");
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  const double smoothing = args.number("label_smoothing");
  if (!(smoothing >= 0)) throw Undefined("label_smoothing is below 0");
  require(smoothing <= 1, "label_smoothing must lie in [0, 1], got {}", smoothing);
  if (x.sizes[dim] == 0) throw Undefined("there are no classes");
  Shape sizes = x.sizes;
  sizes.erase(sizes.begin() + dim);
  if (soft) {
    require(is_floating(target.dtype), "probabilities must be floating, got {}", name(target.dtype));
    require(args.integer("ignore_index") < 0, "ignore_index does not go with probabilities");
    if (target.dtype != x.dtype) throw Uncovered("the probabilities have another dtype than self");
    return sizes;
  }
  require(is_whole(target.dtype), "target must hold integers, or have the sizes of self, got {} {}",
          name(target.dtype), bracketed(target.sizes));
  require(target.sizes == sizes || (dim == 0 && target.sizes == Shape{1}),
          "target must have sizes {}, got {}", bracketed(sizes), bracketed(target.sizes));
  for (const int64_t label : target.whole) {
    require(label == args.integer("ignore_index") || (label >= 0 && label < x.sizes[dim]),
            "a target must lie in [0, {}), got {}", x.sizes[dim], label);
  }
  return sizes;
}

}  // namespace

Outputs cross_entropy(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& target = args.tensor("target");
  const int64_t dim = x.rank() > 1 ? 1 : 0;
  const bool soft = target.sizes == x.sizes;
  Output losses{.value = Array::zeros(x.dtype, validated(args, dim, soft))};
  const int64_t classes = x.sizes[dim];
  const int64_t step = numel(Shape(x.sizes.begin() + dim + 1, x.sizes.end()));
  const std::vector<double> weights = class_weights(args, classes);
  const double smoothing = args.number("label_smoothing");
  const double even_share = smoothing / static_cast<double>(classes);

  losses.cancels.resize(losses.value.real.size());
  long double mean_divisor = 0;
  for (int64_t i = 0; i < losses.value.numel(); ++i) {
    if (!soft && target.whole[i] == args.integer("ignore_index")) continue;
    const int64_t start = i / step * classes * step + i % step;
    const Logits logits(&x.real[start], classes, step);
    Loss loss;
    if (soft) {
      for (int64_t c = 0; c < classes; ++c)
        loss.add(logits, c, weights[c] * ((1 - smoothing) * target.real[start + c * step] + even_share));
    } else {
      loss.add(logits, target.whole[i], weights[target.whole[i]] * (1 - smoothing));
      for (int64_t c = 0; c < classes && smoothing > 0; ++c) loss.add(logits, c, weights[c] * even_share);
    }
    mean_divisor += soft ? 1 : weights[target.whole[i]];
    losses.value.real[i] = static_cast<double>(loss.value);
    losses.cancels[i] = loss.cancels;
    if (loss.leeway != Leeway::none) losses.allow(i, loss.leeway);
  }
  Output y = reduced_losses(args, std::move(losses), static_cast<double>(mean_divisor));
  if (mean_divisor == 0) y.cancels.clear();
  // Most fused kernels take only a matrix of logits and int64 indices, and may refuse the other forms.
  y.may_raise = soft || x.rank() != 2 || target.dtype != DType::int64;
  return outputs(std::move(y));
}

}  // namespace crossref::reference
