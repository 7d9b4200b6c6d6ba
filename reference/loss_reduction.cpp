#include "reference/loss_reduction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace crossref::reference {

int64_t loss_reduction(const Args& args) {
  const int64_t reduction = args.integer("reduction");
  if (reduction < no_reduction || reduction > sum_reduction) throw Undefined("there is no such reduction");
  return reduction;
}

Output reduced_losses(const Args& args, Output losses, double mean_divisor) {
  const int64_t reduction = loss_reduction(args);
  if (reduction == no_reduction) return losses;
  const auto reduce = [&](const std::vector<double>& terms) {
    const auto sum = static_cast<double>(std::accumulate(terms.begin(), terms.end(), 0.0L));
    return reduction == mean_reduction ? sum / mean_divisor : sum;
  };
  Output y{.value = Array::zeros(losses.value.dtype, {})};
  y.value.real[0] = reduce(losses.value.real);
  if (!losses.cancels.empty()) {
    // The terms' errors are independent.
    double squares = 0;
    for (const double size : losses.cancels) squares += size * size;
    y.cancels = {reduce({std::sqrt(squares)})};
  }
  if (!losses.leeway.empty()) y.allow(0, std::ranges::max(losses.leeway));
  return y;
}

std::vector<double> loss_gradients(const Args& args, const Shape& sizes, double mean_divisor) {
  const int64_t reduction = loss_reduction(args);
  const Array& grad = args.tensor("grad_output");
  if (grad.dtype != args.tensor("self").dtype) throw Undefined("grad_output has another dtype than self");
  if (grad.sizes != (reduction == no_reduction ? sizes : Shape{}))
    throw Undefined("grad_output does not have the sizes of the loss");
  std::vector<double> each = broadcast_to(grad, sizes).real;
  for (double& value : each) value /= reduction == mean_reduction ? mean_divisor : 1;
  return each;
}

std::vector<double> class_weights(const Args& args, int64_t classes) {
  const Array* weight = args.optional_tensor("weight");
  if (weight == nullptr) return std::vector<double>(classes, 1);
  require(weight->numel() == classes, "weight must have sizes [{}], got {}", classes,
          bracketed(weight->sizes));
  if (weight->rank() != 1) throw Undefined("weight is no vector");
  if (weight->dtype != args.tensor("self").dtype) throw Undefined("weight has another dtype than self");
  return weight->real;
}

}  // namespace crossref::reference
