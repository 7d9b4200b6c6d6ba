// The part of a backend that handles LibTorch's values. A plug-in adds a backend from a static initializer:
//
//   const bool added = register_backend("mine", [] { return std::make_unique<MyBackend>(); });
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <functional>
#include <string>
#include <vector>

#include "harness/backends/backend.h"
#include "opinfo/graph/graph.h"
#include "reports/results/findings.h"

namespace crossref::harness {

/// Replaces the graph's inputs on the stack with its outputs, and returns when the device is done. It adds
/// faults that only the backend can detect, such as races, to the findings, even if it then throws.
using Program = std::function<void(torch::jit::Stack&, Findings&)>;

/// Another way to launch the same kernels, which must give right values too.
struct LaunchMode {
  std::string name;  ///< Such as "on a side stream".
  Program program;
};

class TorchBackend : public Backend {
 public:
  [[nodiscard]] virtual bool has_kernel(const c10::OperatorHandle& op) const = 0;

  /// The device on which inputs are placed.
  [[nodiscard]] virtual c10::Device device() const { return c10::kCPU; }

  [[nodiscard]] virtual Program prepare(const Graph& graph) = 0;

  /// Runs kernels that no Program launches, such as those of a backward pass, as a Program would: it waits
  /// for them, and adds their faults to the findings. `work` may call a Program.
  virtual void supervise(const std::function<void()>& work, Findings& /*findings*/) { work(); }

  /// Whether the device itself checks each access against the bounds of its allocation, and poisons fresh
  /// memory. Guard zones would only widen those bounds.
  [[nodiscard]] virtual bool checks_memory() const { return false; }

  /// Other ways to launch the graph. The `gpu` check runs each of them once on every case that has passed.
  [[nodiscard]] virtual std::vector<LaunchMode> other_modes(const Graph& /*graph*/) { return {}; }

  /// `launch`, which only queues its work, in the launch mode "on a side stream". Each such Program uses the
  /// same stream, and must be supervised. It is empty if the device has no streams.
  [[nodiscard]] virtual Program on_side_stream(const Program& /*launch*/) { return {}; }

  [[nodiscard]] bool runs(const std::string& op) const final;
  [[nodiscard]] std::string device_type() const final;

 protected:
  [[nodiscard]] c10::DeviceIndex device_index() const {
    return static_cast<c10::DeviceIndex>(chosen_device());
  }
};

inline TorchBackend& as_torch(Backend& backend) { return dynamic_cast<TorchBackend&>(backend); }

/// A Program that calls `call` for each node in turn, with the node's arguments on the stack.
Program interpret(const Graph& graph,
                  std::function<void(const c10::OperatorHandle&, torch::jit::Stack&, Findings&)> call,
                  c10::Device device = c10::kCPU);

}  // namespace crossref::harness
