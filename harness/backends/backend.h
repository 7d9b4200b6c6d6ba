// A place where kernels run. A plug-in adds one from a static initializer:
//
//   const bool added = crossref::register_backend("mine", [] { return std::make_unique<MyBackend>(); });
//
// Each backend has a process of its own, the fork server, which calls probe(), load() and has_kernel(). Its
// workers call the rest. Only they, and probe(), may touch a device.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/backends/sources.h"
#include "opinfo/graph/graph.h"
#include "reports/results/findings.h"

namespace crossref {

/// Thrown by prepare() or a Program: the backend cannot run this, so the case is skipped with this reason.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Replaces the graph's inputs on the stack with its outputs, and returns when the device is done.
/// What only the backend can see, such as a race, goes into the findings, also when it then throws.
using Program = std::function<void(torch::jit::Stack&, Findings&)>;

/// Another way to launch the same kernels, which must give right values too.
struct LaunchMode {
  std::string name;  ///< Such as "on a side stream".
  Program program;
};

struct Probe {
  std::string absent;                      ///< Why the backend cannot run here; empty if it can.
  std::map<std::string, std::string> env;  ///< Fields for the report, which table entries may test.
  int devices = 1;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether probe() starts a driver that no fork survives. It then runs in a process of its own.
  [[nodiscard]] virtual bool probe_touches_device() const { return false; }
  [[nodiscard]] virtual Probe probe() const { return {}; }

  /// Loads the kernels that are built for this backend alone. Throws InputError.
  /// By default, those are the shipped plug-ins in lib/crossref/NAME; the user's sources are not for it.
  virtual void load(const std::string& name, const Sources& sources);

  /// Whether the op and this backend go together. If not, the op is not scheduled here.
  [[nodiscard]] virtual bool has_kernel(const c10::OperatorHandle& op) const = 0;

  /// Whether prepare() compiles nodes together. Such a backend is given each run of a model's nodes that it
  /// has kernels for, and is used only when it is asked for.
  [[nodiscard]] virtual bool compiles() const { return false; }

  /// Whether autograd can follow its programs, and then runs this backend's kernels.
  [[nodiscard]] virtual bool differentiates() const { return false; }

  /// Where inputs are placed.
  [[nodiscard]] virtual c10::Device device() const { return c10::kCPU; }

  [[nodiscard]] virtual Program prepare(const Graph& graph) = 0;

  /// Each is run once on every case that has passed, for the `gpu` check.
  [[nodiscard]] virtual std::vector<LaunchMode> other_modes(const Graph& /*graph*/) { return {}; }

  /// False once a kernel has broken the device's context. The worker is then replaced.
  [[nodiscard]] virtual bool healthy() { return true; }

  /// Which of the probe's devices this worker is to use. It touches none.
  void choose_device(int index) { device_index_ = static_cast<c10::DeviceIndex>(index); }

 protected:
  [[nodiscard]] c10::DeviceIndex device_index() const { return device_index_; }

 private:
  c10::DeviceIndex device_index_ = 0;
};

/// A Program that calls `call` for each node in turn, with the node's arguments on the stack.
Program interpret(const Graph& graph,
                  std::function<void(const c10::OperatorHandle&, torch::jit::Stack&, Findings&)> call,
                  c10::Device device = c10::kCPU);

using BackendFactory = std::function<std::unique_ptr<Backend>()>;

/// Adds a backend, or replaces the one of that name. Returns true.
bool register_backend(const std::string& name, BackendFactory factory);

/// Throws InputError for an unknown name.
std::unique_ptr<Backend> make_backend(const std::string& name);

}  // namespace crossref
