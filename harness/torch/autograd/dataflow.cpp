#include "harness/torch/autograd/dataflow.h"

#include <algorithm>
#include <span>

#include "harness/torch/intercept.h"
#include "harness/torch/spec/script.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

bool lies_in(const c10::IValue& value, const std::vector<at::Tensor>& tensors) {
  return value.isTensor() && value.toTensor().has_storage() &&
         std::ranges::any_of(tensors, [&](const at::Tensor& each) {
           return each.has_storage() && each.is_alias_of(value.toTensor());
         });
}

Stack flattened(std::span<const c10::IValue> values) {
  Stack all;
  for (const c10::IValue& value : values) flatten(value, all);
  return all;
}

}  // namespace

std::vector<bool> trace_values(const std::vector<at::Tensor>& sources, const std::function<Stack()>& work) {
  std::vector<std::vector<at::Tensor>> carriers;
  carriers.reserve(sources.size());
  for (const at::Tensor& source : sources) carriers.push_back({source});
  const auto carries = [](const Stack& values, const std::vector<at::Tensor>& tensors) {
    return std::ranges::any_of(values, [&](const c10::IValue& value) { return lies_in(value, tensors); });
  };
  const Interception interception(
      Interception::Level::as_written, [&](const c10::OperatorHandle& op, Stack& stack) {
        const std::string& name = op.operator_name().name;
        if (name.ends_with("_like") || name.starts_with("aten::new_")) return op.callBoxed(stack);
        const std::size_t first = stack.size() - op.schema().arguments().size();
        const Stack read =
            flattened(std::span(stack).subspan(first, name.ends_with("_as") ? 1 : stack.size() - first));
        op.callBoxed(stack);
        for (const c10::IValue& result : flattened(std::span(stack).subspan(first))) {
          for (std::vector<at::Tensor>& tensors : carriers) {
            if (result.isTensor() && carries(read, tensors)) tensors.push_back(result.toTensor());
          }
        }
      });
  const Stack results = work();
  std::vector<bool> flows;
  flows.reserve(carriers.size());
  for (const std::vector<at::Tensor>& tensors : carriers) flows.push_back(carries(results, tensors));
  return flows;
}

void read_copies_of(const std::vector<at::Tensor>& written, const std::function<void()>& work) {
  if (written.empty()) return work();
  const Interception interception(Interception::Level::above_autograd,
                                  [&](const c10::OperatorHandle& op, Stack& stack) {
                                    const std::vector<c10::Argument>& parameters = op.schema().arguments();
                                    for (std::size_t i = 0; i < parameters.size(); ++i) {
                                      c10::IValue& value = stack[stack.size() - parameters.size() + i];
                                      if (parameters[i].alias_info() == nullptr && lies_in(value, written))
                                        value = value.toTensor().clone();
                                    }
                                    op.callBoxed(stack);
                                  });
  work();
}

}  // namespace crossref::harness
