// The backend `cuda-host-code`, for ci/cuda-host-rules. It calls ATen's CUDA kernels on the virtual GPU,
// which drops their launches. Sizes, strides, dtypes, aliases and errors are as on a GPU, and values are
// garbage. So a case can fail here, but never pass.
#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>

#include "harness/cases/inputs.h"
#include "harness/checks/check_list.h"
#include "harness/checks/effect_check.h"
#include "harness/checks/error_check.h"
#include "harness/checks/layout_check.h"
#include "harness/checks/value_check.h"
#include "harness/torch/backends/device_backend.h"
#include "harness/torch/guarded_memory.h"
#include "opinfo/samples/on_gpu.h"
#include "sim/device/control.h"
#include "tests/simcuda/host_code/reads.h"

namespace crossref::harness {
namespace {

constexpr const char* agrees = "the host code agrees with the rules, and no value was computed";

void judge_host_code(CheckContext& context, const CaseCheck& check_errors) {
  const Trial& trial = context.trial;
  Result& result = context.result;
  if (!trial.first.raised && is_invalid_by_values(trial.call, predict))
    return result.leave_unchecked(Skip::declined, "only the device can see that the values are invalid");
  if (check_errors(context) == Next::stop) return;
  if (trial.want != nullptr) check_shapes_and_dtypes(trial, result.findings);
  alias_check(context);
  layout_check(context);
  if (trial.second.raised && trial.nondeterminism().empty() &&
      trial.second.raised->message.find("does not have a deterministic implementation") != std::string::npos)
    result.findings.fail(Check::determinism, "the record does not say that the op is nondeterministic");
}

class HostCodeBackend : public DeviceBackend, public OwnChecks {
 public:
  HostCodeBackend() : DeviceBackend(GpuTarget::cuda) {}

  [[nodiscard]] bool is_default() const override { return false; }
  [[nodiscard]] bool checks_memory() const override { return true; }

  [[nodiscard]] Probe probe() const override {
    if (sim::virtual_gpu() == nullptr) return {.absent = "it runs only under ci/cuda-host-rules"};
    Probe probe = probe_device();
    probe.env = {{"device", "ATen's host code on a simulator that runs no kernel, not a GPU"}};
    return probe;
  }

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return op.operator_name().name.starts_with("aten::") && DeviceBackend::has_kernel(op);
  }

  [[nodiscard]] std::vector<CaseCheck> checks(const std::vector<Regex>& refuses) const override {
    return {[check_errors = error_check(refuses)](CheckContext& context) {
      judge_host_code(context, check_errors);
      if (context.result.unchecked.empty()) context.result.leave_unchecked(Skip::declined, agrees);
      return Next::stop;
    }};
  }

 protected:
  /// The second run of a case asks for deterministic algorithms, so that ATen names the ops that have none.
  void observe(const std::function<void()>& work, Findings& findings) override {
    // Every copy of a result reads memory that nothing has set.
    sim::virtual_gpu()->set_sink([](void*, sim::EventKind, const char*) {}, nullptr);
    at::globalContext().setDeterministicAlgorithms(current_poison() == second_poison, /*warn_only=*/false);
    crossref_device_reads = {.are_refused = true};
    const auto restore = c10::make_scope_exit([] {
      crossref_device_reads = {};
      at::globalContext().setDeterministicAlgorithms(false, /*warn_only=*/false);
    });
    try {
      DeviceBackend::observe(work, findings);
    } catch (const c10::Error&) {
      if (!crossref_device_reads.was_tried) throw;
      throw Declined("the host code reads values from the device");
    }
  }
};

[[maybe_unused]] const bool has_host_code_backend =
    register_backend("cuda-host-code", [] { return std::make_unique<HostCodeBackend>(); });

}  // namespace
}  // namespace crossref::harness
