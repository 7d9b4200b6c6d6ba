// Stand-ins on the CPU for the backends `cuda` and `rocm`, each with a convolution and no other op. That of
// `cuda` takes its output's memory format from the input alone. That of `rocm` has a workaround.
#include <cstdio>
#include <cstdlib>

#include "harness/torch/backends/device_backend.h"
#include "harness/torch/backends/streams.h"
#include "harness/torch/backends/torch_backend.h"

namespace {

using namespace crossref::harness;

class StandIn : public TorchBackend {
 public:
  explicit StandIn(bool ignores_weight_format) : ignores_weight_format_(ignores_weight_format) {}

  [[nodiscard]] Probe probe() const override { return {.env = {{"gpu", "a stand-in on the CPU"}}}; }
  void load(const std::string& /*name*/, const Sources& /*sources*/) override {}

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return op.operator_name().name == "aten::convolution";
  }

  [[nodiscard]] Program prepare(const crossref::Graph& graph) override {
    return interpret(graph,
                     [this](const c10::OperatorHandle& op, torch::jit::Stack& stack, crossref::Findings&) {
                       const at::MemoryFormat format = stack.at(0).toTensor().suggest_memory_format();
                       op.callBoxed(stack);
                       if (ignores_weight_format_) stack.at(0) = stack.at(0).toTensor().contiguous(format);
                     });
  }

 private:
  bool ignores_weight_format_;
};

/// Runs the real programs for streams and graphs, on the CPU. Its kernels run at once, as does one that is
/// launched on the default stream and so escapes a capture: replaying the graph does nothing.
class EscapesCapture : public TorchBackend {
 public:
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& /*op*/) const override { return true; }

  [[nodiscard]] Program prepare(const crossref::Graph& graph) override {
    return interpret(graph, [](const c10::OperatorHandle& op, torch::jit::Stack& stack, crossref::Findings&) {
      op.callBoxed(stack);
    });
  }

  [[nodiscard]] std::vector<LaunchMode> other_modes(const crossref::Graph& graph) override {
    const auto at_once = [](const std::function<void()>& launch) { launch(); };
    const auto capture = [](const std::function<void()>& launch) {
      launch();
      return [] {};
    };
    return stream_modes(prepare(graph), c10::kCPU, {.delay = at_once, .capture = capture});
  }
};

/// As a device on which each kernel makes an illegal access.
class BreaksContext : public TorchBackend {
 public:
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& /*op*/) const override { return true; }
  [[nodiscard]] bool healthy() override { return false; }

  [[nodiscard]] Program prepare(const crossref::Graph& /*graph*/) override {
    return [](torch::jit::Stack&, crossref::Findings&) {
      TORCH_CHECK(false, "an illegal memory access. Compile with DSA to enable device-side assertions");
    };
  }
};

/// As ROCm, whose runtime prints a line and aborts when a kernel fails an assertion or makes an illegal
/// access.
class Aborts : public TorchBackend {
 public:
  explicit Aborts(const char* line) : line_(line) {}
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& /*op*/) const override { return true; }

  [[nodiscard]] Program prepare(const crossref::Graph& /*graph*/) override {
    std::fputs(line_, stderr);
    std::abort();
  }

 private:
  const char* line_;
};

/// The backend `cuda` as it is on a real device, for the tests that run it on the virtual one.
class AsIfReal : public DeviceBackend {
 public:
  AsIfReal() : DeviceBackend(GpuTarget::simcuda) {}
  [[nodiscard]] Probe probe() const override { return probe_device(); }
};

/// It declines each case, and says which device its worker was given.
class ThreeDevices : public TorchBackend {
 public:
  [[nodiscard]] Probe probe() const override { return {.devices = 3}; }
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& /*op*/) const override { return true; }

  [[nodiscard]] Program prepare(const crossref::Graph& /*graph*/) override {
    throw Declined("it ran on device " + std::to_string(device_index()));
  }
};

const bool registered =
    register_backend("as_if_real", [] { return std::make_unique<AsIfReal>(); }) &&
    register_backend(
        "traps",
        [] {
          return std::make_unique<Aborts>("Queue aborting with error : HSA_STATUS_ERROR_EXCEPTION\n");
        }) &&
    register_backend("faults",
                     [] { return std::make_unique<Aborts>("Memory access fault by GPU node-1\n"); }) &&
    register_backend("three_devices", [] { return std::make_unique<ThreeDevices>(); }) &&
    register_backend("breaks", [] { return std::make_unique<BreaksContext>(); }) &&
    register_backend("escapes", [] { return std::make_unique<EscapesCapture>(); }) &&
    register_backend("cuda", [] { return std::make_unique<StandIn>(true); }) &&
    register_backend("rocm", [] { return std::make_unique<StandIn>(false); });

}  // namespace
