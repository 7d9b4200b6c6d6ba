// What the device does about launches that take long: it gives them threads, limits their work, and shows
// their progress.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace crossref::sim::device {

/// $CROSSREF_SIM_THREADS, or else this process's share of the cores that it may use. A bad value of either
/// variable is refused, and throws.
unsigned launch_threads();

/// For a launch outside a check: $CROSSREF_SIM_BUDGET, or else at most about an hour's work for one core.
std::uint64_t launch_budget();

/// The sentence that says how to allow so much work, which is 0 if it is unknown.
std::string advise_budget(double work);

/// Launch::progress for one launch.
class ProgressLines {
 public:
  void operator()(const std::function<std::string()>& describe);

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  /// When the next line is due, in seconds, for a terminal and for a log.
  double for_terminal_ = 3, for_log_ = 10;
};

}  // namespace crossref::sim::device
