// The backends sim32 and sim64: an op's CUDA kernel, built for the simulator and called on CPU tensors.

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <set>

#include "base/array.h"
#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/plugins.h"
#include "harness/backends/sim_build.h"
#include "harness/torch/backends/simulation.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/guarded_memory.h"
#include "sim/source/simulate.h"

namespace crossref::harness {
namespace {

using c10::DispatchKey;
using namespace sim;

std::set<std::string> ops_with_kernel(std::initializer_list<DispatchKey> keys) {
  std::set<std::string> names;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findOp(name);
    if (op && std::ranges::any_of(keys, [&](DispatchKey key) { return op->hasKernelForDispatchKey(key); })) {
      names.insert(c10::toString(name));
    }
  }
  return names;
}

/// Calls `load`, and returns the ops that gained a kernel under one of the keys.
std::set<std::string> ops_added(std::initializer_list<DispatchKey> keys, const std::function<void()>& load) {
  const std::set<std::string> before = ops_with_kernel(keys);
  load();
  std::set<std::string> added = ops_with_kernel(keys);
  std::erase_if(added, [&](const std::string& name) { return before.contains(name); });
  return added;
}

/// Maps the storage address of each tensor argument to the argument's quoted name.
std::map<const void*, std::string> storage_names(const c10::OperatorHandle& op,
                                                 const torch::jit::Stack& stack) {
  std::map<const void*, std::string> names;
  const std::vector<c10::Argument>& arguments = op.schema().arguments();
  const auto values = torch::jit::last(stack, arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (values[i].isTensor() && values[i].toTensor().has_storage()) {
      names.emplace(values[i].toTensor().storage().data(), "'" + arguments[i].name() + "'");
    }
  }
  return names;
}

/// A call with an empty tensor may legitimately launch no kernel.
bool has_empty_argument(const torch::jit::Stack& stack) {
  return std::ranges::any_of(stack, [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() && value.toTensor().numel() == 0;
  });
}

class SimBackend : public TorchBackend {
 public:
  explicit SimBackend(int warp_size) : warp_size_(warp_size) {}

  [[nodiscard]] Probe probe() const override {
    return {.env = {{"device", text("simulator with warps of {}, not a GPU", warp_size_)}}};
  }

  void load(const std::string& name, const Sources& sources) override {
    budget_ = work_budget(default_budget);
    ops_ = ops_added({DispatchKey::CUDA}, [&] { Backend::load(name, sources); });
    if (sources.files.empty()) return;
    const std::filesystem::path library = build_for_simulator(sources, warp_size_, support_folder());
    // A kernel that is registered for no device in particular is a CUDA kernel too.
    std::set<std::string> cuda;
    std::set<std::string> any =
        ops_added({DispatchKey::CompositeImplicitAutograd, DispatchKey::CompositeExplicitAutograd},
                  [&] { cuda = ops_added({DispatchKey::CUDA}, [&] { load_library(library); }); });
    if (cuda.empty() && any.empty()) {
      throw InputError(
          text("{}: no op gets a CUDA kernel. crossref needs TORCH_LIBRARY_IMPL(..., CUDA, ...); "
               "it cannot call the functions of a PYBIND11_MODULE",
               join(sources.files, ", ")));
    }
    ops_.merge(cuda);
    ops_.merge(any);
  }

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return ops_.contains(c10::toString(op.operator_name()));
  }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    return interpret(graph,
                     [this](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings& findings) {
                       // The other nodes of a model run on the CPU.
                       if (has_kernel(op)) return call(op, stack, findings);
                       op.callBoxed(stack);
                     });
  }

 private:
  void call(const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings& findings) const {
    const std::map<const void*, std::string> names = storage_names(op, stack);
    const bool empty_input = has_empty_argument(stack);
    const auto allocations = [&] {
      std::vector<Buffer> buffers;
      for (const Allocation& allocation : live_allocations()) {
        const auto name = names.find(allocation.begin);
        buffers.push_back({allocation.begin, allocation.size, name == names.end() ? "" : name->second});
      }
      return buffers;
    };
    const sim::Outcome outcome = simulate({.allocations = allocations, .budget = budget_}, [&] {
      op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CUDA), &stack);
    });

    judge_simulation(outcome, text("{} on sim{}", c10::toString(op.operator_name()), warp_size_), findings);
    if (outcome.error) std::rethrow_exception(outcome.error);
    if (outcome.launches > 0 && outcome.faults.empty()) findings.pass(Check::gpu);
    if (outcome.launches == 0 && !empty_input && !has_empty_argument(stack)) note_no_launch(findings);
  }

  int warp_size_;
  std::uint64_t budget_ = default_budget;
  std::set<std::string> ops_;
};

[[maybe_unused]] const bool has_sim_backends =
    register_backend("sim32", [] { return std::make_unique<SimBackend>(32); }) &&
    register_backend("sim64", [] { return std::make_unique<SimBackend>(64); });

}  // namespace
}  // namespace crossref::harness
