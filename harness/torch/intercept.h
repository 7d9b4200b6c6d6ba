// Intercepts op calls in LibTorch's dispatcher.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <memory>

namespace crossref::harness {

/// While this object exists, `handler` receives each op call made by this thread, or by autograd on its
/// behalf. The handler must make the call itself, and does not see the calls nested inside it.
class Interception {
 public:
  enum class Level : uint8_t {
    as_written,      ///< Composite ops are seen as single calls.
    kernels,         ///< Below autograd and autocast.
    above_autograd,  ///< Sees the calls of an `as_written` handler, or all calls if there is none.
  };
  using Handler = std::function<void(const c10::OperatorHandle&, torch::jit::Stack&)>;

  /// Throws std::runtime_error if an interception is already active at this level.
  Interception(Level level, Handler handler);
  ~Interception();
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;

  /// For use in an `as_written` handler. Calls the op's CPU kernel, and lets the handler see the nested
  /// calls.
  static void call_open(const c10::OperatorHandle& op, torch::jit::Stack& stack);

  /// Keeps the registrations for Level::kernels alive while the result is held, which saves milliseconds for
  /// each interception. Ops that are defined in the meantime are not intercepted.
  static std::shared_ptr<const void> keep_ready();

 private:
  Level level_;
  std::shared_ptr<const void> registrations_;
};

}  // namespace crossref::harness
