// Sees the ops that code calls.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <vector>

namespace crossref {

/// While it lives, `handler` gets each call that this thread makes, and that autograd makes for it. The
/// handler makes the call itself, and sees none that happen within it.
class Interception {
 public:
  enum class Level : uint8_t {
    as_written,  ///< Composite ops are whole.
    kernels,     ///< Below autograd and autocast.
  };
  using Handler = std::function<void(const c10::OperatorHandle&, torch::jit::Stack&)>;

  /// Throws std::runtime_error if there is one at this level already.
  Interception(Level level, Handler handler);
  ~Interception();
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;

 private:
  Level level_;
  std::vector<c10::RegistrationHandleRAII> registrations_;
};

}  // namespace crossref
