// The backend `simcuda`: the backend `cuda` on the virtual GPU, whose events become findings.
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "base/python_interpreter.h"
#include "base/text.h"
#include "harness/run/activity.h"
#include "harness/run/worker_pool.h"
#include "harness/torch/backends/device_backend.h"
#include "harness/torch/backends/simulation.h"
#include "harness/torch/guarded_memory.h"
#include "sim/device/control.h"

namespace crossref::harness {
namespace {

/// In instructions of a warp. That is between a few seconds and half a minute of work.
constexpr std::uint64_t usual_instructions = 100'000'000;

/// The device's events during one call.
struct Events : sim::Outcome {
  std::string assertion;
  Findings noted;  ///< It has only imprecise instructions.
};

/// What allows for the errors of the instruction that such an event reports, if it reports one.
std::optional<Allowance> allowance_for(sim::EventKind kind) {
  switch (kind) {
    case sim::EventKind::tf32:
      return Allowance::tf32;
    case sim::EventKind::half_accumulator:
      return Allowance::reduced_precision_reductions;
    case sim::EventKind::float8_accumulator:
      return Allowance::float8_fast_accum;
    case sim::EventKind::fast_math:
      return Allowance::fast_math;
    default:
      return std::nullopt;
  }
}

void record_event(void* context, sim::EventKind kind, const char* message) {
  constexpr std::size_t most_faults = 4;
  Events& events = *static_cast<Events*>(context);
  // The engine's time is not the kernel's, any more than a compiler's is. The budget bounds it.
  if (kind == sim::EventKind::busy || kind == sim::EventKind::idle) {
    if (Activity* activity = watched_activity())
      kind == sim::EventKind::busy ? activity->begin_compiling() : activity->end_compiling();
    return;
  }
  // A kernel that the device has given up leaves its results unset, which is no fault of the next.
  if (!events.declined.empty()) return;
  if (kind == sim::EventKind::launch) {
    ++events.launches;
  } else if (const std::optional<Allowance> allowance = allowance_for(kind)) {
    const std::string words = message;
    const std::size_t space = words.find(' ');
    events.noted.note({*allowance, words.substr(0, space), words.substr(space + 1)});
  } else if (kind == sim::EventKind::assertion) {
    events.assertion = message;
  } else if (kind == sim::EventKind::refusal || kind == sim::EventKind::too_large) {
    events.declined = message;
    (kind == sim::EventKind::refusal ? events.unsupported : events.too_large) = true;
  } else if (events.faults.size() < most_faults &&
             std::ranges::count(events.faults, message, &sim::Fault::message) == 0) {
    sim::Fault& fault = events.faults.emplace_back(sim::Fault{.message = message});
    if (kind == sim::EventKind::endless_loop) fault.kind = sim::FaultKind::endless_loop;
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
      probe.env = {{"device", text("simulator of {} on the CPU, not a GPU", probe.env["gpu_arch"])},
                   {"simulated_arch", probe.env["gpu_arch"]}};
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
    Events events = record([&] { DeviceBackend::observe(work, findings); });
    const bool is_broken = !healthy();
    const bool has_asserted = is_broken && failed_assertion();
    events.stopped = is_broken && !has_asserted && !events.faults.empty();
    if (events.stopped || !events.declined.empty()) take_python_error();
    // Unlike a real one, this device has let the kernel damage nothing, so the worker can go on.
    if (has_asserted || events.stopped || !events.declined.empty()) sim::virtual_gpu()->recover();
    const std::string what = op_ + " on simcuda";
    // `crossref simulate` must hear of it too, whatever its command makes of the error.
    if (events.unsupported) {
      sim::virtual_gpu()->set_sink(nullptr, nullptr);
      sim::virtual_gpu()->refuse(what.c_str());
    }
    findings.merge(events.noted);
    judge_simulation(events, what, findings);
    events.launches > 0 ? findings.pass(Check::gpu) : note_no_launch(findings);
    // The runtime's error does not say which assertion failed.
    if (!events.assertion.empty()) {
      take_python_error();
      throw std::runtime_error(events.assertion);
    }
    if (events.error) std::rethrow_exception(events.error);
  }

  /// The device sees a race between streams whatever their timing.
  void delay(const std::function<void()>& queue) override { queue(); }

 private:
  /// Collects the events of `work`, other than those of a nested call.
  Events record(const std::function<void()>& work) {
    const sim::DeviceControl& gpu = *sim::virtual_gpu();
    Events events;
    const auto restore = c10::make_scope_exit([&, outer = std::exchange(recording_, &events)] {
      recording_ = outer;
      gpu.set_sink(outer != nullptr ? record_event : nullptr, outer);
      gpu.set_budget(outer != nullptr ? budget_ : 0);
    });
    gpu.set_sink(record_event, &events);
    gpu.set_budget(budget_);
    gpu.share_cores(pool_size());
    gpu.set_fresh_byte(static_cast<std::uint8_t>(current_poison()));
    try {
      work();
    } catch (...) {
      events.error = std::current_exception();
    }
    return events;
  }

  std::uint64_t budget_ = usual_instructions;
  std::string op_;  ///< The last that was prepared.
  Events* recording_ = nullptr;
};

[[maybe_unused]] const bool has_simcuda_backend =
    register_backend("simcuda", [] { return std::make_unique<SimcudaBackend>(); });

}  // namespace
}  // namespace crossref::harness
