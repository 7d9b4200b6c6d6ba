// The backends `cuda` and `rocm`, and the base of `simcuda`. They include no vendor's header, so they compile
// against any LibTorch, and run where it has a device.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/backends/gpu_runtime.h"
#include "harness/backends/vendor_build.h"
#include "harness/torch/backends/torch_backend.h"

namespace crossref::harness {

class DeviceBackend : public TorchBackend {
 public:
  explicit DeviceBackend(GpuTarget target);

  [[nodiscard]] bool probe_touches_device() const override { return is_built(); }
  [[nodiscard]] Probe probe() const override;
  void load(const std::string& name, const Sources& sources) override;
  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override;
  [[nodiscard]] bool differentiates() const override { return true; }

  /// ROCm builds of LibTorch call their device "cuda" too.
  [[nodiscard]] c10::Device device() const override { return {c10::kCUDA, device_index()}; }

  [[nodiscard]] Program prepare(const Graph& graph) override;
  void supervise(const std::function<void()>& work, Findings& findings) override;
  [[nodiscard]] std::vector<LaunchMode> other_modes(const Graph& graph) override;
  [[nodiscard]] Program on_side_stream(const Program& launch) override;
  [[nodiscard]] bool healthy() override { return sticky_error() == 0; }
  [[nodiscard]] bool failed_assertion() override { return runtime_.is_assertion(sticky_error()); }

 protected:
  /// Describes LibTorch's device, be it real or virtual.
  [[nodiscard]] Probe probe_device() const;

  /// Runs `work` with the worker's device as the current one, waits, and adds what went wrong to the
  /// findings.
  virtual void observe(const std::function<void()>& work, Findings& findings);

  /// As StreamControl::delay.
  virtual void delay(const std::function<void()>& queue) { runtime_.delay(device_index(), queue); }

 private:
  [[nodiscard]] bool is_built() const;
  /// The code of the error that has broken the context, -1 if that is unknown, or 0.
  [[nodiscard]] int sticky_error() const;
  void require_fused_kernels(const std::string& op) const;
  [[nodiscard]] std::function<void()> capture(const std::function<void()>& queue) const;
  void poison(const c10::Storage& storage) const;

  GpuTarget target_;
  GpuRuntime runtime_;
  std::optional<c10::Stream> side_stream_;
  bool has_sources_ = false;
  mutable bool tried_fused_kernels_ = false;
  std::vector<c10::Storage> last_results_;  ///< Those of an ATen op, until they are poisoned.
};

}  // namespace crossref::harness
