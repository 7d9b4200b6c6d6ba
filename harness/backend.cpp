#include "harness/backend.h"

#include "harness/device_backend.h"
#include "harness/plugins.h"
#include "harness/torch_types.h"
#include "opinfo/input_error.h"

namespace crossref {
namespace {

class CpuBackend : public Backend {
 public:
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return op.hasKernelForDispatchKey(c10::DispatchKey::CPU) || has_composite_kernel(op);
  }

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
      {"rocm", [] { return make_device_backend(Vendor::amd); }},
  };
  return all;
}

}  // namespace

void Backend::load(const std::string& name, const Sources& /*sources*/) {
  load_folder(shipped_folder() / name);
}

Program interpret(const Graph& graph,
                  std::function<void(const c10::OperatorHandle&, torch::jit::Stack&, Findings&)> call) {
  std::vector<c10::OperatorHandle> ops;
  ops.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) ops.push_back(operator_handle(node.op));
  return [graph, ops = std::move(ops), call = std::move(call)](torch::jit::Stack& stack, Findings& findings) {
    torch::jit::Stack values = std::exchange(stack, {});
    values.resize(graph.values);
    for (std::size_t i = 0; i < ops.size(); ++i) {
      const Node& node = graph.nodes[i];
      for (const std::size_t value : node.args) stack.push_back(values[value]);
      call(ops[i], stack, findings);
      for (std::size_t result = 0; result < node.results.size(); ++result)
        values[node.results[result]] = std::move(stack.at(result));
      stack.clear();
    }
    for (const std::size_t value : graph.outputs) stack.push_back(values[value]);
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

std::unique_ptr<Backend> make_backend(const std::string& name) {
  const auto found = factories().find(name);
  if (found == factories().end())
    throw InputError("--backend: " + unknown_name("backend", name, backend_names()));
  return found->second();
}

}  // namespace crossref
