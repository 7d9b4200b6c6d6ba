#include "harness/torch/backends/torch_backend.h"

#include "harness/torch/catalog.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

class CpuBackend : public TorchBackend {
 public:
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return op.hasKernelForDispatchKey(c10::DispatchKey::CPU) || has_composite_kernel(op);
  }

  [[nodiscard]] bool differentiates() const override { return true; }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    return interpret(graph, [](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings&) {
      op.callBoxed(stack);
    });
  }
};

const bool has_cpu_backend = register_backend("cpu", [] { return std::make_unique<CpuBackend>(); });

}  // namespace

bool TorchBackend::runs(const std::string& op) const { return has_kernel(operator_handle(op)); }

std::string TorchBackend::device_type() const {
  return c10::DeviceTypeName(device().type(), /*lower_case=*/true);
}

Program interpret(const Graph& graph,
                  std::function<void(const c10::OperatorHandle&, torch::jit::Stack&, Findings&)> call,
                  c10::Device device) {
  std::vector<std::pair<c10::OperatorHandle, const Schema*>> ops;
  ops.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes)
    ops.emplace_back(operator_handle(node.op), &find_operator(node.op)->schema);
  return [graph, ops = std::move(ops), dying = graph.last_uses(), call = std::move(call), device](
             torch::jit::Stack& stack, Findings& findings) {
    torch::jit::Stack values(graph.values.size());
    const FindValue find = [&](std::size_t value) -> c10::IValue& { return values[value]; };
    for (std::size_t i = 0; i < graph.inputs.size(); ++i)
      values[graph.inputs[i].value] = std::move(stack.at(i));
    for (std::size_t i = 0; i < ops.size(); ++i) {
      stack = evaluate_arguments(graph.nodes[i], *ops[i].second, device, find);
      call(ops[i].first, stack, findings);
      store_results(graph.nodes[i], std::exchange(stack, {}), find);
      for (const std::size_t value : dying[i]) values[value] = {};
    }
    for (const Graph::Output& output : graph.outputs) stack.push_back(values[output.value]);
  };
}

}  // namespace crossref::harness
