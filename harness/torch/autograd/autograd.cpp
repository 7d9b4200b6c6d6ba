#include "harness/torch/autograd/autograd.h"

#include <ATen/ops/empty_strided.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/tensor.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <typeinfo>

#include "base/text.h"
#include "harness/torch/autograd/dataflow.h"
#include "harness/torch/operands.h"
#include "harness/torch/spec/script.h"

namespace crossref::harness {
namespace {

constexpr std::array<std::string_view, 16> plumbing = {"torch::autograd::",
                                                       "Alias",
                                                       "AsStrided",
                                                       "Clone",
                                                       "Expand",
                                                       "Permute",
                                                       "Reshape",
                                                       "Select",
                                                       "Slice",
                                                       "Squeeze",
                                                       "TBackward",
                                                       "Transpose",
                                                       "ToCopy",
                                                       "UnsafeView",
                                                       "Unsqueeze",
                                                       "View"};

bool is_custom(const torch::autograd::Node& node, const std::string& name) {
  if (name.starts_with("torch::autograd::")) return name.find("CppNode") != std::string::npos;
  // Test the C++ type, because a Python class may have the same name as one of LibTorch's nodes.
  return std::string_view(typeid(node).name()).find("generated") == std::string_view::npos;
}

bool is_plumbing(const std::string& name) {
  return std::ranges::any_of(plumbing, [&](std::string_view start) { return name.starts_with(start); });
}

using Nodes = std::vector<const torch::autograd::Node*>;

/// The nodes reachable from `open`, inclusive. The walk continues past a node only if `visit` returns true.
template <class Visit>
std::set<const torch::autograd::Node*> walk(Nodes open, Visit visit) {
  std::set<const torch::autograd::Node*> seen;
  while (!open.empty()) {
    const torch::autograd::Node* node = open.back();
    open.pop_back();
    if (node == nullptr || !seen.insert(node).second || !visit(*node)) continue;
    for (const torch::autograd::Edge& edge : node->next_edges()) open.push_back(edge.function.get());
    // The node of an op that writes into a view is wrapped in CopySlices, and no edge leads to it.
    if (const auto* wrapper = dynamic_cast<const torch::autograd::CopySlices*>(node))
      open.push_back(wrapper->fn.get());
  }
  return seen;
}

void survey_graph(const std::vector<at::Tensor>& roots, const std::vector<at::Tensor>& leaves, Pass& pass) {
  Nodes last;
  last.reserve(roots.size());
  for (const at::Tensor& root : roots) last.push_back(root.grad_fn().get());
  Nodes custom;
  bool computes = false;
  bool lacks_formula = false;
  walk(std::move(last), [&](const torch::autograd::Node& node) {
    const std::string name = node.name();
    const bool is_stub = name.find("NotImplemented") != std::string::npos;
    lacks_formula = lacks_formula || is_stub;
    if (!is_stub && is_custom(node, name)) custom.push_back(&node);
    computes = computes || !is_plumbing(name);
    return true;
  });
  pass.is_custom = !custom.empty();
  pass.is_opaque_to_autograd = lacks_formula || (!computes && !pass.is_custom);
  const auto fed = walk(std::move(custom), [](const torch::autograd::Node& node) {
    const std::string name = node.name();
    return is_custom(node, name) || is_plumbing(name);
  });
  for (const at::Tensor& leaf : leaves) {
    pass.is_handwritten.push_back(leaf.defined() &&
                                  fed.contains(torch::autograd::impl::try_get_grad_accumulator(leaf).get()));
  }
}

/// Whether the strides span so much memory that autograd, which copies them for a written tensor, would
/// allocate gigabytes.
bool is_far(const at::Tensor& tensor) {
  int64_t reach = 0;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) reach += (tensor.size(dim) - 1) * tensor.stride(dim);
  return tensor.numel() > 0 && reach > std::max<int64_t>(int64_t{1} << 28, 16 * tensor.numel());
}

/// Prepares the arguments of one forward pass for autograd, and tracks the leaves and the written tensors.
class Tracked {
 public:
  Tracked(const Schema& schema, torch::jit::Stack& stack, const std::vector<std::string>& leaves)
      : leaves_(leaves), inputs_(leaves.size()) {
    for (std::size_t i = 0; i < stack.size(); ++i) {
      const Parameter& parameter = schema.parameters[i];
      if (parameter.kind != Parameter::Kind::tensor) continue;
      if (!stack[i].isList()) {
        stack[i] = follow(parameter, parameter.name, stack[i]);
        continue;
      }
      const c10::impl::GenericList list = list_for(parameter);
      for (const c10::IValue& item : stack[i].toListRef())
        list.push_back(follow(parameter, text("{}[{}]", parameter.name, list.size()), item));
      stack[i] = list;
    }
  }

  [[nodiscard]] const std::vector<at::Tensor>& inputs() const { return inputs_; }

  /// The results that PassPlan::targets selects. A written argument counts only if autograd saw the write.
  [[nodiscard]] torch::jit::Stack results(const torch::jit::Stack& stack,
                                          const std::vector<std::string>& targets) const {
    torch::jit::Stack returned;
    for (const c10::IValue& value : stack) flatten(value, returned);
    if (targets.empty()) return returned;
    torch::jit::Stack results(targets.size());
    std::size_t next = 0;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (targets[i].empty() && next < returned.size()) results[i] = returned[next++];
      const auto found = written_.find(targets[i]);
      if (found != written_.end() && found->second.tensor.grad_fn() != found->second.node_before)
        results[i] = found->second.tensor;
    }
    return results;
  }

 private:
  struct Written {
    at::Tensor tensor;
    std::decay_t<decltype(std::declval<at::Tensor>().grad_fn())> node_before;
  };

  c10::IValue follow(const Parameter& parameter, const std::string& name, const c10::IValue& value) {
    if (!value.isTensor() || !value.toTensor().defined()) return value;
    at::Tensor tensor = value.toTensor();
    if (parameter.written && is_far(tensor)) tensor = tensor.contiguous();
    if (const auto leaf = std::ranges::find(leaves_, name); leaf != leaves_.end()) {
      tensor = inputs_[leaf - leaves_.begin()] = tensor.detach().requires_grad_();
      // Autograd forbids in-place ops on a leaf, so pass a copy.
      if (parameter.written)
        tensor = at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options()).copy_(tensor);
    }
    if (parameter.written) written_[name] = {tensor, tensor.grad_fn()};
    return tensor;
  }

  const std::vector<std::string>& leaves_;
  std::vector<at::Tensor> inputs_;
  std::map<std::string, Written> written_;
};

bool same_values(const at::Tensor& now, const at::Tensor& before) {
  return now.equal(before) || now.allclose(before, 0, 0, /*equal_nan=*/true);
}

}  // namespace

torch::jit::Stack record_forward(const Schema& schema, torch::jit::Stack stack, const PassPlan& plan,
                                 const Forward& forward) {
  const c10::AutoGradMode record(true);
  const Tracked tracked(schema, stack, plan.leaves);
  forward(stack);
  return tracked.results(stack, plan.targets);
}

std::vector<at::Tensor> differentiate(const Schema& schema, torch::jit::Stack stack, const PassPlan& plan,
                                      const std::vector<at::Tensor>& incoming, const Forward& forward,
                                      Pass& seen, const AroundBackward& around) {
  const c10::AutoGradMode record(true);
  seen = {.used = std::vector<bool>(incoming.size())};
  const Tracked tracked(schema, stack, plan.leaves);
  torch::jit::Stack results;
  const auto go_forward = [&] {
    forward(stack);
    return results = tracked.results(stack, plan.targets);
  };
  if (plan.traces_leaves) {
    seen.flows = trace_values(tracked.inputs(), go_forward);
  } else {
    go_forward();
  }
  seen.went_forward = true;

  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> seeds;
  for (std::size_t i = 0; i < std::min(incoming.size(), results.size()); ++i) {
    if (!incoming[i].defined() || !results[i].isTensor()) continue;
    const at::Tensor& result = results[i].toTensor();
    if (!result.defined() || !result.requires_grad()) continue;
    seen.used[i] = true;
    roots.push_back(result);
    seeds.push_back(incoming[i]);
  }
  survey_graph(roots, tracked.inputs(), seen);
  if (roots.empty()) return std::vector<at::Tensor>(plan.leaves.size());
  std::vector<at::Tensor> before;
  for (std::size_t i = 0; plan.watches_results && seen.is_custom && i < roots.size(); ++i)
    before.push_back(roots[i].detach().clone());
  std::vector<at::Tensor> gradients;
  const Forward go_backward = [&](torch::jit::Stack& values) {
    gradients = torch::autograd::grad(roots, tracked.inputs(), seeds, /*retain_graph=*/false,
                                      /*create_graph=*/false, /*allow_unused=*/true);
    values.assign(gradients.begin(), gradients.end());
  };
  torch::jit::Stack values(seeds.begin(), seeds.end());
  around ? around(values, go_backward) : go_backward(values);
  for (std::size_t i = 0; i < before.size(); ++i)
    seen.overwrites_result = seen.overwrites_result || !same_values(roots[i].detach(), before[i]);
  return gradients;
}

}  // namespace crossref::harness
