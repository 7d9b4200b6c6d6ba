#include "harness/gradient/autograd.h"

#include <ATen/ops/empty_strided.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <array>
#include <set>

#include "harness/operands.h"
#include "harness/spec/script.h"
#include "reference/text.h"

namespace crossref {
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

bool is_blind(const std::vector<at::Tensor>& roots) {
  std::vector<const torch::autograd::Node*> open;
  open.reserve(roots.size());
  for (const at::Tensor& root : roots) open.push_back(root.grad_fn().get());
  std::set<const torch::autograd::Node*> seen = {nullptr};
  bool computes = false;
  while (!open.empty()) {
    const torch::autograd::Node* node = open.back();
    open.pop_back();
    if (!seen.insert(node).second) continue;
    const std::string name = node->name();
    if (name.find("NotImplemented") != std::string::npos) return true;
    computes =
        computes || name.find("CppNode") != std::string::npos ||
        std::ranges::none_of(plumbing, [&](std::string_view start) { return name.starts_with(start); });
    for (const torch::autograd::Edge& edge : node->next_edges()) open.push_back(edge.function.get());
  }
  return !computes;
}

}  // namespace

Pass differentiate(const Schema& schema, torch::jit::Stack stack, const std::vector<std::string>& leaves,
                   const std::vector<at::Tensor>& incoming,
                   const std::function<void(torch::jit::Stack&)>& forward) {
  const c10::AutoGradMode record(true);
  std::vector<at::Tensor> inputs(leaves.size());
  for (std::size_t i = 0; i < stack.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    const auto follow = [&](const std::string& name, const c10::IValue& value) -> c10::IValue {
      const auto leaf = std::ranges::find(leaves, name);
      if (leaf == leaves.end() || !value.isTensor()) return value;
      const at::Tensor& input = inputs[leaf - leaves.begin()] = value.toTensor().detach().requires_grad_();
      // Autograd lets no op write a leaf.
      return parameter.written
                 ? at::empty_strided(input.sizes(), input.strides(), input.options()).copy_(input)
                 : input;
    };
    if (parameter.kind != Parameter::Kind::tensor) continue;
    if (!stack[i].isList()) {
      stack[i] = follow(parameter.name, stack[i]);
      continue;
    }
    const c10::impl::GenericList list = list_for(parameter);
    for (const c10::IValue& item : stack[i].toListRef())
      list.push_back(follow(text("{}[{}]", parameter.name, list.size()), item));
    stack[i] = list;
  }
  forward(stack);

  torch::jit::Stack results;
  for (const c10::IValue& value : stack) flatten(value, results);
  Pass pass{.gradients = std::vector<at::Tensor>(leaves.size()), .used = std::vector<bool>(incoming.size())};
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> seeds;
  for (std::size_t i = 0; i < std::min(incoming.size(), results.size()); ++i) {
    if (!incoming[i].defined() || !results[i].isTensor()) continue;
    const at::Tensor& result = results[i].toTensor();
    if (!result.defined() || !result.requires_grad()) continue;
    pass.used[i] = true;
    roots.push_back(result);
    seeds.push_back(incoming[i]);
  }
  pass.is_blind = is_blind(roots);
  if (!roots.empty()) {
    pass.gradients = torch::autograd::grad(roots, inputs, seeds, /*retain_graph=*/false,
                                           /*create_graph=*/false, /*allow_unused=*/true);
  }
  return pass;
}

}  // namespace crossref
