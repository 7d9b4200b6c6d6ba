// Keeps a user's code from changing how the references round.
#pragma once

#include <cfenv>

namespace crossref::inline base {

/// Restores the rounding mode and the flushing of subnormals. Loading a library that was linked with
/// -ffast-math turns flushing on, and so may a kernel.
class FloatModeGuard {
 public:
  FloatModeGuard() { std::fegetenv(&saved_); }
  ~FloatModeGuard() { std::fesetenv(&saved_); }
  FloatModeGuard(const FloatModeGuard&) = delete;
  FloatModeGuard& operator=(const FloatModeGuard&) = delete;

 private:
  std::fenv_t saved_{};
};

}  // namespace crossref::inline base
