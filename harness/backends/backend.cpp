#include "harness/backends/backend.h"

#include "harness/torch/catalog.h"
#include "harness/torch/backends/device_backend.h"
#include "harness/torch/backends/nnc_backend.h"
#include "harness/torch/operands.h"
#include "harness/backends/plugins.h"
#include "harness/torch/torch_types.h"
#include "base/input_error.h"

namespace crossref {
namespace {

class CpuBackend : public Backend {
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

std::map<std::string, BackendFactory>& factories() {
  static std::map<std::string, BackendFactory> all = {
      {"cpu", [] { return std::make_unique<CpuBackend>(); }},
      {"cuda", [] { return make_device_backend(Vendor::nvidia); }},
      {"nnc", make_nnc_backend},
      {"rocm", [] { return make_device_backend(Vendor::amd); }},
  };
  return all;
}

}  // namespace

void Backend::load(const std::string& name, const Sources& /*sources*/) {
  load_folder(shipped_folder() / name);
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

bool register_backend(const std::string& name, BackendFactory factory) {
  factories().insert_or_assign(name, std::move(factory));
  return true;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const auto& entry : factories()) names.push_back(entry.first);
  return names;
}

std::vector<std::string> default_backend_names() {
  std::vector<std::string> names = backend_names();
  std::erase_if(names, [](const std::string& name) { return make_backend(name)->compiles(); });
  return names;
}

std::unique_ptr<Backend> make_backend(const std::string& name) {
  const auto found = factories().find(name);
  if (found == factories().end())
    throw InputError("--backend: " + unknown_name("backend", name, backend_names()));
  return found->second();
}

}  // namespace crossref
