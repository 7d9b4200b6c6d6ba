// The backend `inductor`, which is torch.compile on the CPU, and `inductor-NAME` for each GPU backend.
#include <algorithm>

#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/catalog.h"
#include "harness/torch/environment.h"
#include "harness/torch/operands.h"
#include "harness/torch/python_host.h"
#include "harness/torch/torch_types.h"
#include "opinfo/case/settings.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

/// The placeholder for a tensor in the graph description that is passed to Python.
c10::IValue marker(std::size_t value) { return c10::ivalue::Tuple::create(static_cast<int64_t>(value)); }

c10::IValue markers(const Operand& result) {
  if (const auto* expr = result.as<Expr>()) return marker(expr->value);
  if (result.is_none()) return {};
  Stack each;
  for (const Operand& item : *result.as<Operand::List>()) each.push_back(markers(item));
  return python_list(each);
}

/// Moves the input's tensors into `tensors`, and leaves markers in their place. Numbers are compiled in.
c10::IValue lift(const c10::IValue& input, std::size_t first, Stack& tensors) {
  if (input.isList()) {
    Stack each;
    for (const c10::IValue& item : input.toListRef()) each.push_back(lift(item, first, tensors));
    return python_list(each);
  }
  if (!input.isTensor() || input.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) return input;
  if (!input.toTensor().defined()) return {};
  tensors.push_back(input);
  return marker(first + tensors.size() - 1);
}

void run_compiled(const Graph& graph, c10::Device device, Stack& stack) {
  Stack values;
  for (std::size_t value = 0; value < graph.values.size(); ++value) values.push_back(marker(value));
  Stack tensors;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i)
    values[graph.inputs[i].value] = lift(stack.at(i), values.size(), tensors);
  const FindValue find = [&](std::size_t value) -> c10::IValue& { return values[value]; };
  Stack nodes;
  for (const Node& node : graph.nodes) {
    const Schema& schema = find_operator(node.op)->schema;
    Stack results;
    for (const Operand& result : node.results) results.push_back(markers(result));
    nodes.push_back(
        python_list({node.op, python_arguments(schema, evaluate_arguments(node, schema, device, find)),
                     python_list(results)}));
  }
  Stack outputs;
  for (const Graph::Output& output : graph.outputs) outputs.push_back(values[output.value]);
  const Settings& settings = applied_settings();
  stack = call_python(
      "run_compiled",
      {python_list(nodes), python_list(outputs), static_cast<int64_t>(values.size()), python_list(tensors),
       setting(settings, "compile_stage"), setting(settings, "dynamic_shapes") == "true"});
}

class InductorBackend : public TorchBackend {
 public:
  /// `host` names the backend whose device runs the compiled code.
  explicit InductorBackend(std::string host) : host_name_(std::move(host)), host_(make_backend(host_name_)) {}

  [[nodiscard]] bool compiles() const override { return true; }
  [[nodiscard]] bool probe_touches_device() const override { return host().probe_touches_device(); }
  [[nodiscard]] c10::Device device() const override { return host().device(); }
  [[nodiscard]] bool checks_memory() const override { return host().checks_memory(); }
  [[nodiscard]] bool healthy() override { return host().healthy(); }
  [[nodiscard]] bool failed_assertion() override { return host().failed_assertion(); }

  [[nodiscard]] Probe probe() const override {
    if (!has_python()) return {.absent = "it needs Python: use --python, or `python -m torch_crossref`"};
    return host().probe();
  }

  void load(const std::string& /*name*/, const Sources& sources) override {
    if (is_on_gpu()) host().load(host_name_, sources);
    call_python("prepare_compiler");
  }

  void supervise(const std::function<void()>& work, Findings& findings) override {
    host().supervise(work, findings);
    // What is under test is the compiler, which may well choose to launch no kernel of its own.
    std::erase_if(findings.skips, [](const SkippedCheck& skipped) { return skipped.kind == Skip::not_run; });
  }

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    // torch.compile breaks the graph at an op whose output size or scalar result depends on the data.
    const bool gives_tensors = std::ranges::all_of(op.schema().returns(), [](const c10::Argument& result) {
      return result.type()->str().starts_with("Tensor");
    });
    const Operator& known = *find_operator(c10::toString(op.operator_name()));
    const bool is_traceable = known.is_aten || known.meta == MetaKernel::own ||
                              op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
    return gives_tensors && is_traceable && !op.hasTag(at::Tag::dynamic_output_shape) &&
           (op.hasKernelForDispatchKey(is_on_gpu() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU) ||
            has_composite_kernel(op));
  }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    return [this, graph](Stack& stack, Findings& findings) {
      supervise([&] { run_compiled(graph, device(), stack); }, findings);
    };
  }

 private:
  [[nodiscard]] bool is_on_gpu() const { return host_name_ != "cpu"; }

  [[nodiscard]] TorchBackend& host() const {
    host_->choose_device(chosen_device());
    return as_torch(*host_);
  }

  std::string host_name_;
  std::unique_ptr<Backend> host_;
};

bool register_inductor(const std::string& name, const char* host) {
  return register_backend(name, [host] { return std::make_unique<InductorBackend>(host); });
}

[[maybe_unused]] const bool has_inductor_backends =
    register_inductor("inductor", "cpu") && register_inductor("inductor-cuda", "cuda") &&
    register_inductor("inductor-rocm", "rocm") && register_inductor("inductor-simcuda", "simcuda");

}  // namespace
}  // namespace crossref::harness
