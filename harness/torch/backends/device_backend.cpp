// Without NDEBUG, at::RecordFunction has an extra member, and so differs from that of LibTorch's release
// builds.
#ifndef NDEBUG
#define NDEBUG
#endif

#include "harness/torch/backends/device_backend.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "harness/backends/fused_kernels.h"
#include "harness/backends/plugins.h"
#include "harness/torch/backends/streams.h"
#include "harness/torch/catalog.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/torch_types.h"
#include "sim/device/control.h"

namespace crossref::harness {
namespace {

const at::CUDAHooksInterface& cuda_hooks() { return at::detail::getCUDAHooks(); }

void synchronize_gpu(c10::Device device) {
  c10::impl::VirtualGuardImpl(c10::kCUDA).synchronizeDevice(device.index());
}

void describe_libraries(Probe& probe) {
  if (cuda_hooks().compiledWithMIOpen()) {
    const auto version = cuda_hooks().versionMIOpen();
    probe.env["miopen"] = text("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  } else if (cuda_hooks().hasCuDNN()) {
    const auto version = cuda_hooks().versionCuDNN();
    const int64_t major_unit = version >= 90000 ? 10000 : 1000;
    probe.env["cudnn"] = text("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100);
  }
}

using ResultWatcher = std::function<void(std::string_view op, const c10::Storage&)>;

/// Runs `work`, and shows `see` the storage of each tensor that an op returns meanwhile. In a nested call,
/// the outer watcher stays.
void watch_results(const std::function<void()>& work, const ResultWatcher& see) {
  // A profiling hook is a plain function.
  static thread_local const ResultWatcher* watcher = nullptr;
  if (watcher != nullptr) return work();
  const auto after = [](const at::RecordFunction& call, at::ObserverContext*) {
    for (const c10::IValue& result : call.outputs()) {
      if (watcher != nullptr && result.isTensor() && result.toTensor().has_storage())
        (*watcher)(call.name(), result.toTensor().storage());
    }
  };
  watcher = &see;
  const auto stop = c10::make_scope_exit(
      [callback = at::addThreadLocalCallback(at::RecordFunctionCallback(nullptr, after).needsOutputs(true))] {
        at::removeCallback(callback);
        watcher = nullptr;
      });
  work();
}

const bool has_gpu_backends =
    register_backend("cuda", [] { return std::make_unique<DeviceBackend>(GpuTarget::cuda); }) &&
    register_backend("rocm", [] { return std::make_unique<DeviceBackend>(GpuTarget::rocm); });

}  // namespace

DeviceBackend::DeviceBackend(GpuTarget target)
    : target_(target), runtime_(target == GpuTarget::rocm ? Vendor::amd : Vendor::nvidia) {}

bool DeviceBackend::is_built() const {
  return cuda_hooks().isBuilt() && cuda_hooks().hasROCM() == (target_ == GpuTarget::rocm);
}

Probe DeviceBackend::probe() const {
  if (is_built() && sim::virtual_gpu() != nullptr)
    return {.absent = "under `crossref simulate` the device is virtual, and its backend is simcuda"};
  Probe probe = probe_device();
  if (probe.absent.empty()) describe_libraries(probe);
  return probe;
}

Probe DeviceBackend::probe_device() const {
  if (!is_built())
    return {.absent =
                text("this LibTorch was built without {}", target_ == GpuTarget::rocm ? "ROCm" : "CUDA")};
  if (!cuda_hooks().hasCUDA()) return {.absent = "LibTorch finds no GPU"};
  return {.env = runtime_.describe(device_index()),
          .devices = c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount()};
}

void DeviceBackend::load(const std::string& name, const Sources& sources) {
  Backend::load(name, sources);
  has_sources_ = !sources.files.empty();
  if (has_sources_) load_library(build_for_device(sources, target_, support_folder()));
}

/// They may have to be compiled, which a check of other ops should not wait for.
void DeviceBackend::require_fused_kernels(const std::string& op) const {
  if (op.starts_with("fused::") && !std::exchange(tried_fused_kernels_, true)) load_fused_kernels(target_);
}

bool DeviceBackend::has_kernel(const c10::OperatorHandle& op) const {
  const std::string name = c10::toString(op.operator_name());
  require_fused_kernels(name);
  // A user's composite kernel is usually CPU code, which would dereference device pointers. So it counts only
  // if it comes from GPU source or from Python.
  const Operator& known = *find_operator(name);
  return op.hasKernelForDispatchKey(c10::DispatchKey::CUDA) ||
         ((has_sources_ || known.is_aten || known.is_python) && has_composite_kernel(op));
}

Program DeviceBackend::prepare(const Graph& graph) {
  for (const Node& node : graph.nodes) require_fused_kernels(node.op);
  const auto call = [this](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings& findings) {
    supervise([&] { op.callBoxed(stack); }, findings);
    if (checks_memory() || !op.operator_name().name.starts_with("aten::")) return;
    for (const c10::IValue& result : stack) {
      // An argument's storage does not own its memory, and so has no context.
      if (result.isTensor() && result.toTensor().has_storage() &&
          result.toTensor().storage().data_ptr().get_context() != nullptr)
        last_results_.push_back(result.toTensor().storage());
    }
  };
  return interpret(graph, call, device());
}

void DeviceBackend::poison(const c10::Storage& storage) const {
  if (storage.device() == device())
    runtime_.fill(device_index(), storage.mutable_data(), storage.nbytes(), current_poison());
}

/// LibTorch's allocator hands out the memory of the last run's results again, with the right answer in it.
/// A user's op allocates with `empty`, whose results are poisoned. ATen's ops bypass that, so their results
/// are poisoned before the allocator gets them back.
void DeviceBackend::supervise(const std::function<void()>& work, Findings& findings) {
  if (checks_memory()) return observe(work, findings);
  observe(
      [&] {
        for (const c10::Storage& storage : std::exchange(last_results_, {})) {
          if (storage.use_count() == 1) poison(storage);
        }
        watch_results(work, [this](std::string_view op, const c10::Storage& storage) {
          if (op == "aten::empty" || op == "aten::empty_strided") poison(storage);
        });
      },
      findings);
}

void DeviceBackend::observe(const std::function<void()>& work, Findings& findings) {
  // A user's kernel may well launch on the current device, wherever its tensors lie.
  const c10::DeviceGuard guard(device());
  runtime_.take_last_error();
  work();
  // A launch that was refused leaves the context intact. Its error waits for whoever asks next.
  const std::string refused = runtime_.take_last_error();
  synchronize_gpu(device());
  if (!refused.empty() && !checks_memory())
    findings.fail(Check::gpu, "a launch or another call to the runtime failed unnoticed: " + refused);
}

std::function<void()> DeviceBackend::capture(const std::function<void()>& queue) const {
  // To free a tensor that several streams have used, the allocator records events. It could never query one
  // that was recorded during a capture, so nothing is freed until that has ended.
  std::vector<c10::Storage> held;
  return runtime_.capture(device_index(), [&] {
    watch_results(queue, [&](std::string_view, const c10::Storage& storage) { held.push_back(storage); });
  });
}

std::vector<LaunchMode> DeviceBackend::other_modes(const Graph& graph) {
  // Many ATen ops synchronise with the device by design, which a CUDA graph cannot capture.
  if (std::ranges::all_of(graph.nodes, [](const Node& node) { return node.op.starts_with("aten::"); }))
    return {};
  const Program launch = interpret(
      graph, [](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings&) { op.callBoxed(stack); },
      device());
  std::vector<LaunchMode> modes =
      stream_modes(launch, device(),
                   {.delay = [this](const std::function<void()>& queue) { delay(queue); },
                    .capture = [this](const std::function<void()>& queue) { return capture(queue); }});
  for (LaunchMode& mode : modes) {
    mode.program = [this, program = mode.program](torch::jit::Stack& stack, Findings& findings) {
      observe([&] { program(stack, findings); }, findings);
    };
  }
  return modes;
}

Program DeviceBackend::on_side_stream(const Program& launch) {
  if (!side_stream_) side_stream_ = new_side_stream(device());
  return with_late_inputs(launch, *side_stream_,
                          {.delay = [this](const std::function<void()>& queue) { delay(queue); }});
}

int DeviceBackend::sticky_error() const {
  try {
    synchronize_gpu(device());
    return 0;
  } catch (const c10::AcceleratorError& error) {
    return error.get_error_code();
  } catch (const std::exception&) {
    return -1;
  }
}

}  // namespace crossref::harness
