// Without NDEBUG, at::RecordFunction has an extra member, and so differs from that of LibTorch's release
// builds.
#ifndef NDEBUG
#define NDEBUG
#endif

#include "harness/torch/backends/private_backend.h"

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <array>

#include "base/pattern.h"
#include "base/python_interpreter.h"
#include "base/text.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

constexpr c10::DispatchKey key = c10::DispatchKey::PrivateUse1;

/// The memory and view ops that every device has, and that compute nothing.
constexpr std::array<std::string_view, 7> plumbing = {
    "aten::empty*",  "aten::as_strided",     "aten::view", "aten::*copy*",
    "aten::resize*", "aten::_reshape_alias", "aten::set_"};

/// Uses LibTorch's profiling hooks to see whether a call ran on the device or fell back to the CPU.
struct Watch {
  std::string op;
  bool went_to_host = false;
  bool ran_on_cpu = false;
  bool reached_kernel = false;

  void see(const at::RecordFunction& call) {
    const std::string_view name = call.name();
    const auto lies_on = [&](std::size_t i, c10::DeviceType device) {
      const c10::IValue* input = i < call.inputs().size() ? &call.inputs()[i] : nullptr;
      return input != nullptr && input->isTensor() && input->toTensor().defined() &&
             input->toTensor().device().type() == device;
    };
    const bool is_copy = name == "aten::copy_";
    went_to_host = went_to_host || (is_copy && lies_on(0, c10::kCPU) && lies_on(1, c10::kPrivateUse1));
    const bool comes_back = went_to_host && is_copy && lies_on(0, c10::kPrivateUse1) && lies_on(1, c10::kCPU);
    // LibTorch's own fallback starts with _to_cpu. A device whose memory the host can read needs no copy.
    ran_on_cpu = ran_on_cpu || name == "aten::_to_cpu" || comes_back ||
                 (name == op && lies_on(0, c10::kCPU) && !lies_on(1, c10::kPrivateUse1));
    if (reached_kernel ||
        std::ranges::any_of(plumbing, [&](std::string_view glob) { return glob_matches(glob, name); }))
      return;
    const std::optional<c10::OperatorName> called = call.operator_name();
    const std::optional<c10::OperatorHandle> handle =
        called ? c10::Dispatcher::singleton().findOp(*called) : std::nullopt;
    reached_kernel = handle && handle->hasKernelForDispatchKey(key);
  }
};

Watch watch;

bool has_empty_tensor(const torch::jit::Stack& stack) {
  return std::ranges::any_of(stack, [](const c10::IValue& value) {
    return value.isList() ? has_empty_tensor(value.toListRef().vec())
                          : value.isTensor() && value.toTensor().defined() && value.toTensor().numel() == 0;
  });
}

void synchronize_private_device() {
  try {
    const c10::impl::VirtualGuardImpl guard(c10::kPrivateUse1);
    guard.synchronizeDevice(std::max<c10::DeviceIndex>(guard.getDevice().index(), 0));
  } catch (const c10::Error& error) {
    // A synchronous device need not implement synchronisation.
    if (error.msg().find("doesn't support synchronizing") == std::string::npos) throw;
  }
}

void call(const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings& /*findings*/) {
  const bool has_own = op.hasKernelForDispatchKey(key);
  if (!has_own && !has_composite_kernel(op)) {
    throw Declined(c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(key)
                       ? "the device has no kernel for the op, and leaves it to its fallback"
                       : "the device lacks the op");
  }
  const bool is_empty = has_empty_tensor(stack);
  watch = {.op = op.operator_name().name};
  const auto see = [](const at::RecordFunction& inner) -> std::unique_ptr<at::ObserverContext> {
    watch.see(inner);
    return nullptr;
  };
  const auto stop = c10::make_scope_exit(
      [callback = at::addThreadLocalCallback(at::RecordFunctionCallback(see).needsInputs(true))] {
        at::removeCallback(callback);
      });
  std::exception_ptr error;
  try {
    op.callBoxed(stack);
    synchronize_private_device();
  } catch (const c10::NotImplementedError& missing) {
    const std::string cause = first_line(missing.what_without_backtrace());
    throw Declined("the device lacks a kernel: " +
                   cause.substr(0, std::min(cause.find(" with arguments from"), cause.find(". "))));
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  if (watch.ran_on_cpu || (!has_own && !watch.reached_kernel && (error || is_empty))) {
    take_python_error();
    throw Declined(watch.ran_on_cpu ? "the device sends the op to the CPU"
                                    : "the call reached no kernel of the device's");
  }
  if (error) std::rethrow_exception(error);
}

class PrivateBackend : public TorchBackend {
 public:
  [[nodiscard]] bool probe_touches_device() const override { return true; }

  [[nodiscard]] Probe probe() const override {
    if (!c10::impl::hasDeviceGuardImpl(c10::kPrivateUse1))
      return {.absent = "the device has registered no guard"};
    const c10::DeviceIndex count = c10::impl::VirtualGuardImpl(c10::kPrivateUse1).deviceCount();
    return {.absent = count > 0 ? "" : "its library finds no device", .devices = count};
  }

  /// Every ATen op is scheduled, so that the report lists those that the device lacks.
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    const std::string& name = op.operator_name().name;
    return op.hasKernelForDispatchKey(key) || (name.starts_with("aten::") && !name.ends_with("_for_cpu"));
  }

  [[nodiscard]] c10::Device device() const override { return {c10::kPrivateUse1, device_index()}; }
  [[nodiscard]] Program prepare(const Graph& graph) override {
    if (device_index() != 0) c10::impl::VirtualGuardImpl(c10::kPrivateUse1).setDevice(device());
    return interpret(graph, call, device());
  }
};

}  // namespace

void add_private_backend() {
  if (operator_handle("aten::empty.memory_format").hasKernelForDispatchKey(key))
    register_backend(c10::get_privateuse1_backend(), [] { return std::make_unique<PrivateBackend>(); });
}

}  // namespace crossref::harness
