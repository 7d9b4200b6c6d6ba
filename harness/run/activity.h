// What a worker is doing, in memory that it shares with the process that watches it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "reports/results/findings.h"

namespace crossref::harness {

/// It lets a crash or a hang be laid at the right door.
enum class Phase : uint8_t { idle, samples, inputs, validation, kernel, reference, meta, backward };

/// How a worker ended before its time.
struct Death {
  std::optional<Check> check;  ///< The one that this fails, if it is the kernel's doing.
  std::string message;
};

struct Activity {
  std::atomic<Phase> phase = Phase::idle;
  std::atomic<std::chrono::steady_clock::time_point> since;
  std::atomic<uint64_t> position = 0;  ///< A number for its case or node.
  std::atomic<int> process = 0;
  std::atomic<int64_t> bytes_at_start = 0;

  void enter(Phase next);

  /// `end` is as Child::wait() gives it.
  [[nodiscard]] Death crash(const std::string& end) const;

  /// Nothing while the worker is within its time and its memory. `timeout` is that of one call of a kernel.
  [[nodiscard]] std::optional<Death> overdue(double timeout) const;
};

std::shared_ptr<Activity> shared_activity();

/// Sets the limits and the memory policy of a process that runs kernels.
void prepare_worker(Activity& activity);

}  // namespace crossref::harness
