#include "reference/loss.h"

#include "reference/eigen.h"

namespace crossref::reference {

Outputs nll_loss_forward(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& target = args.tensor("target");
  const Array* weight = args.optional_tensor("weight");
  const int64_t reduction = args.integer("reduction");
  require_common_dtype(x);
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  require(x.rank() == 1 || x.rank() == 2, "self must have 1 or 2 dimensions, got {}", x.rank());
  require(is_whole(target.dtype), "target must hold integers, got {}", name(target.dtype));
  const bool batched = x.rank() == 2;
  const int64_t rows = batched ? x.sizes[0] : 1;
  const int64_t classes = x.sizes.back();
  require(target.sizes == Shape{rows} || (!batched && target.rank() == 0),
          "target must have sizes [{}], got {}", rows, bracketed(target.sizes));
  if (weight != nullptr) {
    require(weight->sizes == Shape{classes}, "weight must have sizes [{}], got {}", classes,
            bracketed(weight->sizes));
    if (weight->dtype != x.dtype) throw Undefined("weight has another dtype than self");
  }
  if (reduction < no_reduction || reduction > sum_reduction) throw Undefined("there is no such reduction");

  Array losses = Array::zeros(x.dtype, {rows});
  Vector weights = Vector::Zero(rows);
  const int64_t ignored = args.integer("ignore_index");
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t label = target.whole[row];
    if (label == ignored) continue;
    require(label >= 0 && label < classes, "a target must lie in [0, {}), got {}", classes, label);
    weights[row] = weight != nullptr ? weight->real[label] : 1;
    losses.real[row] = -weights[row] * x.real[row * classes + label];
  }

  Output total{.value = Array::zeros(x.dtype, {})};
  total.value.real[0] = precise_sum(weights);
  total.may_raise = target.dtype != DType::int64 && target.dtype != DType::uint8;
  if (reduction == no_reduction && batched) {
    // Only the backward pass of a mean reads it, so ATen leaves it at 0.
    total.allow(0, Leeway::any);
    return outputs(std::move(losses), std::move(total));
  }
  Array loss = Array::zeros(x.dtype, {});
  loss.real[0] = precise_sum(flat(losses)) / (reduction == mean_reduction ? total.value.real[0] : 1);
  return outputs(std::move(loss), std::move(total));
}

}  // namespace crossref::reference
