// A place where kernels run, as the runner sees it. Each backend derives from TorchBackend, which adds the
// calls that need LibTorch's types, and registers itself from a static initializer.
//
// Each backend has a process of its own, the fork server, which calls probe(), load() and runs(). Its workers
// call the rest. Only the workers and probe() may touch a device.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/backends/sources.h"

namespace crossref::harness {

/// Thrown by prepare() or a Program if the backend cannot run a case, which is then skipped with this reason.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Probe {
  std::string absent;                      ///< Why the backend cannot run here; empty if it can.
  std::map<std::string, std::string> env;  ///< Fields for the report, which table entries may test.
  int devices = 1;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether probe() initialises a driver that does not survive a fork. If so, it runs in a process of its
  /// own.
  [[nodiscard]] virtual bool probe_touches_device() const { return false; }
  [[nodiscard]] virtual Probe probe() const { return {}; }

  /// Loads the kernels that are built only for this backend. Throws InputError. The default loads the shipped
  /// plug-ins in lib/crossref/NAME and ignores the user's sources.
  virtual void load(const std::string& name, const Sources& sources);

  /// Whether this backend has a kernel for the op, which must exist. If not, the op is not scheduled here.
  [[nodiscard]] virtual bool runs(const std::string& op) const = 0;

  /// Whether prepare() compiles several nodes together. Such a backend receives each sequence of a model's
  /// nodes that it has kernels for, and is used only on request.
  [[nodiscard]] virtual bool compiles() const { return false; }

  /// Whether it runs when the user names no backend.
  [[nodiscard]] virtual bool is_default() const { return !compiles(); }

  /// Whether autograd can differentiate this backend's programs, using this backend's kernels.
  [[nodiscard]] virtual bool differentiates() const { return false; }

  /// The type of the device on which inputs are placed, such as "cpu" or "cuda".
  [[nodiscard]] virtual std::string device_type() const = 0;

  /// False once a kernel has broken the device's context. The worker is then replaced.
  [[nodiscard]] virtual bool healthy() { return true; }

  /// Whether the context was broken by a device-side assertion, which is a kernel's way to raise.
  [[nodiscard]] virtual bool failed_assertion() { return false; }

  /// Selects which of the probed devices this worker uses, without initialising it.
  void choose_device(int index) { device_index_ = index; }

 protected:
  [[nodiscard]] int chosen_device() const { return device_index_; }

 private:
  int device_index_ = 0;
};

using BackendFactory = std::function<std::unique_ptr<Backend>()>;

/// Adds a backend, or replaces the one of that name. Returns true.
bool register_backend(const std::string& name, BackendFactory factory);

/// Throws InputError for an unknown name.
std::unique_ptr<Backend> make_backend(const std::string& name);

/// The built-in backends and those that loaded plug-ins added.
std::vector<std::string> backend_names();

/// The backends that run when the user names none.
std::vector<std::string> default_backend_names();

}  // namespace crossref::harness
