// The backends `cuda` and `rocm`. They reach the device through LibTorch's device-generic interfaces alone,
// so they compile against any LibTorch, and run where it has a device.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "harness/backends/gpu_plugins.h"
#include "harness/backends/plugins.h"
#include "harness/backends/vendor_build.h"
#include "harness/torch/backends/streams.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/catalog.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

enum class Vendor : uint8_t { nvidia, amd };

/// Asks the driver, since LibTorch's own answer is in a header that needs the CUDA toolkit.
void describe_nvidia(Probe& probe) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return;
  const auto get_attribute = reinterpret_cast<int (*)(int*, int, int)>(dlsym(driver, "cuDeviceGetAttribute"));
  const auto get_name = reinterpret_cast<int (*)(char*, int, int)>(dlsym(driver, "cuDeviceGetName"));
  if (get_attribute == nullptr || get_name == nullptr) return;
  constexpr int capability_major = 75;
  constexpr int capability_minor = 76;
  int major = 0;
  int minor = 0;
  if (get_attribute(&major, capability_major, 0) == 0 && get_attribute(&minor, capability_minor, 0) == 0) {
    probe.env["gpu_arch"] = text("sm_{}{}", major, minor);
  }
  std::array<char, 256> name{};
  if (get_name(name.data(), name.size() - 1, 0) == 0) probe.env["gpu"] = name.data();
}

/// The kernel driver lists each GPU's architecture, with 90010 for gfx90a.
void describe_amd(Probe& probe) {
  for (int node = 0; !probe.env.contains("gpu_arch"); ++node) {
    std::ifstream properties(text("/sys/class/kfd/kfd/topology/nodes/{}/properties", node));
    if (!properties) return;
    std::string key;
    for (uint64_t value = 0; properties >> key >> value;) {
      if (key == "gfx_target_version" && value != 0)
        probe.env["gpu_arch"] = text("gfx{}{:x}{:x}", value / 10000, value / 100 % 100, value % 100);
    }
  }
}

class DeviceBackend : public TorchBackend {
 public:
  explicit DeviceBackend(Vendor vendor) : vendor_(vendor) {}

  [[nodiscard]] bool probe_touches_device() const override { return is_built(); }

  [[nodiscard]] Probe probe() const override {
    const bool amd = vendor_ == Vendor::amd;
    if (!is_built()) return {.absent = text("this LibTorch was built without {}", amd ? "ROCm" : "CUDA")};
    if (!hooks().hasCUDA()) return {.absent = "LibTorch finds no GPU"};
    Probe probe{.devices = c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount()};
    const auto runtime = hooks().versionCUDART();
    if (amd) {
      // ROCm builds answer with HIP's version, as major * 10^7 + minor * 10^5 + patch, or as major * 100 +
      // minor.
      const auto brief = runtime > 100000 ? runtime / 100000 : runtime;
      probe.env["rocm"] = text("{}.{}", brief / 100, brief % 100);
      describe_amd(probe);
    } else {
      probe.env["cuda"] = text("{}.{}", runtime / 1000, runtime % 1000 / 10);
      describe_nvidia(probe);
    }
    if (amd && hooks().compiledWithMIOpen()) {
      const auto version = hooks().versionMIOpen();
      probe.env["miopen"] = text("{}.{}.{}", version / 1000000, version / 1000 % 1000, version % 1000);
    } else if (hooks().hasCuDNN()) {
      const auto version = hooks().versionCuDNN();
      const int64_t major_unit = version >= 90000 ? 10000 : 1000;
      probe.env["cudnn"] = text("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100);
    }
    return probe;
  }

  void load(const std::string& name, const Sources& sources) override {
    load_gpu_plugins(name);
    has_sources_ = !sources.files.empty();
    if (!has_sources_) return;
    const auto compiler = vendor_ == Vendor::amd ? GpuCompiler::hipcc : GpuCompiler::nvcc;
    load_library(build_for_device(sources, compiler, support_folder()));
  }

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    // A user's composite kernel is usually CPU code, which would dereference device pointers. So it counts
    // only if it comes from GPU source or from Python.
    const Operator& known = *find_operator(c10::toString(op.operator_name()));
    return op.hasKernelForDispatchKey(c10::DispatchKey::CUDA) ||
           ((has_sources_ || known.is_aten || known.is_python) && has_composite_kernel(op));
  }

  [[nodiscard]] bool differentiates() const override { return true; }

  /// ROCm builds of LibTorch call their device "cuda" too.
  [[nodiscard]] c10::Device device() const override { return {c10::kCUDA, device_index()}; }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    // A user's kernel may well launch on the current device, wherever its tensors lie.
    if (device_index() != 0) c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(device());
    return interpret(
        graph,
        [this](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings&) {
          op.callBoxed(stack);
          synchronize();
        },
        device());
  }

  [[nodiscard]] std::vector<LaunchMode> other_modes(const Graph& graph) override {
    // Many ATen ops synchronise with the device by design, which a CUDA graph cannot capture.
    if (std::ranges::all_of(graph.nodes, [](const Node& node) { return node.op.starts_with("aten::"); }))
      return {};
    const Program launch = interpret(
        graph,
        [](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings&) { op.callBoxed(stack); },
        device());
    return {{"on a side stream", on_side_stream(launch, device())},
            {"replayed from a graph", from_captured_graph(launch, device())}};
  }

  [[nodiscard]] bool healthy() override {
    try {
      synchronize();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

 private:
  static const at::CUDAHooksInterface& hooks() { return at::detail::getCUDAHooks(); }
  void synchronize() const { c10::impl::VirtualGuardImpl(c10::kCUDA).synchronizeDevice(device_index()); }

  [[nodiscard]] bool is_built() const {
    return hooks().isBuilt() && hooks().hasROCM() == (vendor_ == Vendor::amd);
  }

  Vendor vendor_;
  bool has_sources_ = false;
};

const bool has_gpu_backends =
    register_backend("cuda", [] { return std::make_unique<DeviceBackend>(Vendor::nvidia); }) &&
    register_backend("rocm", [] { return std::make_unique<DeviceBackend>(Vendor::amd); });

}  // namespace
}  // namespace crossref::harness
