// Sees the ops that code calls.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <memory>

namespace crossref::harness {

/// While it lives, `handler` gets each call that this thread makes, and that autograd makes for it. The
/// handler makes the call itself, and sees none that happen within it.
class Interception {
 public:
  enum class Level : uint8_t {
    as_written,      ///< Composite ops are whole.
    kernels,         ///< Below autograd and autocast.
    above_autograd,  ///< The calls that a handler `as_written` makes, or all if there is none.
  };
  using Handler = std::function<void(const c10::OperatorHandle&, torch::jit::Stack&)>;

  /// Throws std::runtime_error if there is one at this level already.
  Interception(Level level, Handler handler);
  ~Interception();
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;

  /// For a handler `as_written`: calls the op's CPU kernel, and has the handler see the calls within it.
  static void call_open(const c10::OperatorHandle& op, torch::jit::Stack& stack);

  /// Starting one at Level::kernels takes milliseconds, but not while this is held. It misses the ops that
  /// are defined meanwhile.
  static std::shared_ptr<const void> keep_ready();

 private:
  Level level_;
  std::shared_ptr<const void> registrations_;
};

}  // namespace crossref::harness
