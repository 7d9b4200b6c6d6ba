// The backend `simcuda`: the backend `cuda` on the virtual GPU, whose events become findings.
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "base/python_interpreter.h"
#include "base/text.h"
#include "harness/torch/backends/device_backend.h"
#include "harness/torch/backends/simulation.h"
#include "harness/torch/guarded_memory.h"
#include "sim/device/control.h"

namespace crossref::harness {
namespace {

/// In instructions of a warp. It takes a few seconds, which is well within the timeout.
constexpr std::uint64_t usual_instructions = 100'000'000;

void record_event(void* context, sim::EventKind kind, const char* message) {
  sim::Outcome& outcome = *static_cast<sim::Outcome*>(context);
  if (kind == sim::EventKind::launch) {
    ++outcome.launches;
  } else if (kind == sim::EventKind::refusal || kind == sim::EventKind::too_large) {
    if (!outcome.declined.empty()) return;
    outcome.declined = message;
    (kind == sim::EventKind::refusal ? outcome.unsupported : outcome.too_large) = true;
  } else if (constexpr std::size_t most_faults = 4; outcome.faults.size() < most_faults) {
    sim::Fault fault{.message = message};
    if (kind == sim::EventKind::endless_loop) fault.kind = sim::FaultKind::endless_loop;
    if (std::ranges::count(outcome.faults, fault.message, &sim::Fault::message) == 0)
      outcome.faults.push_back(std::move(fault));
  }
}

class SimcudaBackend : public DeviceBackend {
 public:
  SimcudaBackend() : DeviceBackend(GpuTarget::simcuda) {}

  [[nodiscard]] bool is_default() const override { return sim::virtual_gpu() != nullptr; }
  [[nodiscard]] bool checks_memory() const override { return true; }

  /// It has none of the fields by which a real GPU is known.
  [[nodiscard]] Probe probe() const override {
    if (sim::virtual_gpu() == nullptr) return {.absent = "it runs only under `crossref simulate`"};
    Probe probe = probe_device();
    if (probe.absent.empty())
      probe.env = {{"device", text("simulator of {} on the CPU, not a GPU", probe.env["gpu_arch"])}};
    return probe;
  }

  void load(const std::string& name, const Sources& sources) override {
    budget_ = work_budget(usual_instructions);
    DeviceBackend::load(name, sources);
  }

  /// ATen's ops take their values from CPU kernels here.
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return !op.operator_name().name.starts_with("aten::") && DeviceBackend::has_kernel(op);
  }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    if (graph.nodes.size() == 1) op_ = graph.nodes[0].op;
    return DeviceBackend::prepare(graph);
  }

 protected:
  void observe(const std::function<void()>& work, Findings& findings) override {
    sim::Outcome outcome = record([&] { DeviceBackend::observe(work, findings); });
    const bool is_broken = !healthy();
    const bool has_asserted = is_broken && failed_assertion();
    outcome.stopped = is_broken && !has_asserted && !outcome.faults.empty();
    if (outcome.stopped || !outcome.declined.empty()) take_python_error();
    // Unlike a real one, this device has let the kernel damage nothing, so the worker can go on.
    if (has_asserted || outcome.stopped || !outcome.declined.empty()) sim::virtual_gpu()->recover();
    judge_simulation(outcome, op_ + " on simcuda", findings);
    outcome.launches > 0 ? findings.pass(Check::gpu) : note_no_launch(findings);
    if (outcome.error) std::rethrow_exception(outcome.error);
  }

  /// The device sees a race between streams whatever their timing.
  void delay(const std::function<void()>& queue) override { queue(); }

 private:
  /// Collects the events of `work`, other than those of a nested call.
  sim::Outcome record(const std::function<void()>& work) {
    const sim::DeviceControl& gpu = *sim::virtual_gpu();
    sim::Outcome outcome;
    const auto restore = c10::make_scope_exit([&, outer = std::exchange(recording_, &outcome)] {
      recording_ = outer;
      gpu.set_sink(outer != nullptr ? record_event : nullptr, outer);
      gpu.set_budget(outer != nullptr ? budget_ : 0);
    });
    gpu.set_sink(record_event, &outcome);
    gpu.set_budget(budget_);
    gpu.set_fresh_byte(static_cast<std::uint8_t>(current_poison()));
    try {
      work();
    } catch (...) {
      outcome.error = std::current_exception();
    }
    return outcome;
  }

  std::uint64_t budget_ = usual_instructions;
  std::string op_;  ///< The last that was prepared.
  sim::Outcome* recording_ = nullptr;
};

[[maybe_unused]] const bool has_simcuda_backend =
    register_backend("simcuda", [] { return std::make_unique<SimcudaBackend>(); });

}  // namespace
}  // namespace crossref::harness
