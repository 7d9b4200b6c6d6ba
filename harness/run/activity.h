// What a child process is doing. It lies in shared memory, so the parent can read it after a crash or in a
// hang.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/packing.h"
#include "reports/results/findings.h"

namespace crossref::harness {

/// The step of a case that is under way. It decides whether a crash or a hang is the kernel's fault.
enum class Phase : uint8_t { idle, samples, inputs, validation, kernel, reference, meta, backward };

/// Why a child ended before it had finished.
struct Death {
  std::optional<Check> check;  ///< The check that the case fails, if the kernel is to blame.
  std::string message;
  Phase phase = Phase::idle;  ///< Of a crash.
};
CROSSREF_PACKED_FIELDS(Death, check, message, phase)

struct Activity {
  std::atomic<Phase> phase = Phase::idle;
  std::atomic<std::chrono::steady_clock::time_point> since;
  std::atomic<int> compilers = 0;  ///< How many are at work. Their time is not the kernel's.
  std::atomic<std::chrono::steady_clock::time_point> compiling_since;
  std::atomic<uint64_t> position = 0;  ///< The index of the model's node that is running.
  std::atomic<uint64_t> messages_sent = 0;
  std::atomic<int64_t> bytes_at_start = 0;  ///< The child's resident memory before it ran anything.
  std::array<char, 2048> loading{};         ///< See set_loading().

  void enter(Phase next);

  /// The phase's clock stands still between these two calls, which may nest.
  void begin_compiling();
  void end_compiling();

  /// Call it before loading a user's file. If the process dies, its parent throws an InputError that starts
  /// with `error`, such as "a.so: cannot load the library". Call it with an empty string afterwards.
  void set_loading(std::string_view error);

  /// The death of a worker that has ended as `end` says, such as "exited with status 3".
  [[nodiscard]] Death crash(const std::string& end) const;

  /// The reason to kill the worker `process`, if it has used too much time or memory. `timeout` is in
  /// seconds, for one call of a kernel.
  [[nodiscard]] std::optional<Death> overdue(int process, double timeout) const;
};

/// The Activity that this process's parent watches, or null if it is no worker.
Activity*& watched_activity();

/// An Activity that processes which are forked later share with this one.
std::shared_ptr<Activity> shared_activity();

}  // namespace crossref::harness
