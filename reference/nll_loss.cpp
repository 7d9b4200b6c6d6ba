// The negative log likelihood.
#include "reference/loss.h"

#include <numeric>

#include "reference/loss_reduction.h"

namespace crossref::reference {
namespace {

/// The elements and class weights that the targets of a call select.
struct Picks {
  Shape sizes;                  ///< The sizes of the unreduced losses.
  Shape places;                 ///< For each target, an element of `self`, or -1 if it is ignored.
  std::vector<double> weights;  ///< For each target.
  bool may_raise = false;
};

Picks picks(const Args& args, bool images) {
  const Array& x = args.tensor("self");
  const Array& target = args.tensor("target");
  require_common_dtype(x);
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  require(images ? x.rank() == 4 : x.rank() == 1 || x.rank() == 2, "self must have {} dimensions, got {}",
          images ? "4" : "1 or 2", x.rank());
  require(is_whole(target.dtype), "target must hold integers, got {}", name(target.dtype));
  const int64_t dim = x.rank() > 1 ? 1 : 0;
  const int64_t classes = x.sizes[dim];
  const int64_t pixels = images ? x.sizes[2] * x.sizes[3] : 1;
  Picks all{.sizes = x.sizes,
            .may_raise = target.dtype != DType::int64 && (images || target.dtype != DType::uint8)};
  all.sizes.erase(all.sizes.begin() + dim);
  require(target.sizes == all.sizes || (dim == 0 && target.sizes == Shape{1}),
          "target must have sizes {}, got {}", bracketed(all.sizes), bracketed(target.sizes));
  const std::vector<double> weights = class_weights(args, classes);
  const int64_t ignored = args.integer("ignore_index");
  for (int64_t i = 0; i < std::ssize(target.whole); ++i) {
    const int64_t label = target.whole[i];
    require(label == ignored || (label >= 0 && label < classes), "a target must lie in [0, {}), got {}",
            classes, label);
    all.places.push_back(label == ignored ? -1 : (i / pixels * classes + label) * pixels + i % pixels);
    all.weights.push_back(label == ignored ? 0 : weights[label]);
  }
  return all;
}

Outputs forward(const Args& args, const Picks& picked) {
  const Array& x = args.tensor("self");
  Output losses{.value = Array::zeros(x.dtype, picked.sizes)};
  for (std::size_t i = 0; i < picked.places.size(); ++i) {
    if (picked.places[i] >= 0) losses.value.real[i] = -picked.weights[i] * x.real[picked.places[i]];
  }
  Output total{.value = Array::zeros(x.dtype, {}), .may_raise = picked.may_raise};
  total.value.real[0] =
      static_cast<double>(std::accumulate(picked.weights.begin(), picked.weights.end(), 0.0L));
  // Only the backward pass of a mean reads total_weight, so without a reduction ATen leaves it at 0.
  if (loss_reduction(args) == no_reduction && x.rank() > 1) total.allow(0, Leeway::any);
  Output loss = reduced_losses(args, std::move(losses), total.value.real[0]);
  return outputs(std::move(loss), std::move(total));
}

Outputs backward(const Args& args, const Picks& picked) {
  const Array& x = args.tensor("self");
  const Array& total = args.tensor("total_weight");
  if (total.numel() != 1 || total.dtype != x.dtype)
    throw Undefined("total_weight is no result of the forward op");
  const std::vector<double> grads = loss_gradients(args, picked.sizes, total.real[0]);
  Output y{.value = Array::zeros(x.dtype, x.sizes), .may_raise = picked.may_raise};
  for (std::size_t i = 0; i < picked.places.size(); ++i) {
    if (picked.places[i] >= 0) y.value.real[picked.places[i]] = -picked.weights[i] * grads[i];
  }
  return outputs(std::move(y));
}

}  // namespace

Outputs nll_loss_forward(const Args& args) { return forward(args, picks(args, false)); }
Outputs nll_loss_backward(const Args& args) { return backward(args, picks(args, false)); }
Outputs nll_loss2d_forward(const Args& args) { return forward(args, picks(args, true)); }
Outputs nll_loss2d_backward(const Args& args) { return backward(args, picks(args, true)); }

}  // namespace crossref::reference
