// Replacements for the ops that models use most, to plant faults with `--replace`. Each op is in every
// namespace, with ATen's schema: `--replace @gelu_3=scaled::gelu`.
//
//   sound::       computes in float64, and rounds once
//   scaled::      is 12% too large
//   one_wrong::   has one wrong element
//   no_tail::     leaves the last three elements zero
//   makes_nan::   has one NaN
//   transposed::  has the right values, in reversed strides, or with gaps if those are the right ones
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/stack.h>
#include <torch/library.h>

#include <list>
#include <numeric>

namespace {

using at::Tensor;
using Change = Tensor (*)(const Tensor&);

constexpr std::array ops = {"linear",
                            "conv2d",
                            "batch_norm",
                            "layer_norm",
                            "gelu",
                            "relu",
                            "relu_",
                            "tanh",
                            "max_pool2d",
                            "softmax.int",
                            "matmul",
                            "addmm",
                            "embedding",
                            "add.Tensor",
                            "mul.Tensor",
                            "scaled_dot_product_attention",
                            "convolution",
                            "convolution_backward",
                            "threshold_backward",
                            "max_pool2d_with_indices_backward",
                            "mm"};

/// Changes the elements in row-major order, and keeps the strides.
template <class Edit>
Tensor edited(const Tensor& result, Edit edit) {
  const Tensor flat = result.flatten().clone();
  edit(flat);
  return at::empty_like(result).copy_(flat.view(result.sizes()));
}

Tensor scaled(const Tensor& y) {
  return edited(y, [](const Tensor& flat) { flat.mul_(1.12); });
}
Tensor one_wrong(const Tensor& y) {
  return edited(y, [](const Tensor& flat) { flat[flat.numel() / 2].add_(flat.abs().max()); });
}
Tensor no_tail(const Tensor& y) {
  return edited(y, [](const Tensor& flat) { flat.slice(0, -3).zero_(); });
}
Tensor makes_nan(const Tensor& y) {
  return edited(y, [](const Tensor& flat) { flat[flat.numel() / 3].fill_(NAN); });
}

Tensor transposed(const Tensor& y) {
  std::vector<int64_t> order(y.dim());
  std::iota(order.rbegin(), order.rend(), 0);
  if (y.permute(order).is_contiguous()) return at::stack({y, y}, -1).select(-1, 0);
  return y.permute(order).contiguous().permute(order);
}

class StandIn : public c10::OperatorKernel {
 public:
  StandIn(c10::OperatorHandle aten, Change change) : aten_(std::move(aten)), change_(change) {}

  void operator()(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet /*keys*/, torch::jit::Stack* stack) {
    torch::jit::Stack wide = *stack;
    aten_.callBoxed(stack);
    if (change_ == nullptr) return round_once(std::move(wide), *stack);
    // For a backward op this picks the weight's gradient, the one result that is always defined.
    c10::IValue& result = stack->at(stack->size() / 2);
    result = aten_.schema().is_mutable() ? result.toTensor().copy_(change_(result.toTensor()))
                                         : change_(result.toTensor());
  }

 private:
  void round_once(torch::jit::Stack wide, const torch::jit::Stack& results) const {
    for (c10::IValue& arg : wide) {
      if (arg.isTensor() && arg.toTensor().defined() && arg.toTensor().is_floating_point())
        arg = arg.toTensor().to(at::kDouble);
    }
    aten_.callBoxed(wide);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].toTensor().defined()) results[i].toTensor().copy_(wide[i].toTensor());
    }
  }

  c10::OperatorHandle aten_;
  Change change_;
};

std::list<torch::Library> define_all() {
  const std::map<std::string, Change> changes = {{"sound", nullptr},       {"scaled", scaled},
                                                 {"one_wrong", one_wrong}, {"no_tail", no_tail},
                                                 {"makes_nan", makes_nan}, {"transposed", transposed}};
  std::list<torch::Library> libraries;
  for (const auto& [space, change] : changes) {
    torch::Library& library =
        libraries.emplace_back(torch::Library::DEF, space, std::nullopt, __FILE__, __LINE__);
    for (const std::string op : ops) {
      const std::size_t dot = std::min(op.find('.'), op.size());
      const std::string name = op.substr(0, dot);
      const c10::OperatorHandle aten = c10::Dispatcher::singleton().findSchemaOrThrow(
          ("aten::" + name).c_str(), op.c_str() + std::min(dot + 1, op.size()));
      library.def(aten.schema().cloneWithName(name, ""));
      library.impl(name.c_str(), c10::DispatchKey::CPU,
                   torch::CppFunction::makeFromBoxedFunctor(std::make_unique<StandIn>(aten, change)));
    }
  }
  return libraries;
}

const std::list<torch::Library> libraries = define_all();

}  // namespace
