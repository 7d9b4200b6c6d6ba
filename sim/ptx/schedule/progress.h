// Tells Launch::progress how far a launch has come.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "sim/ptx/launch.h"

namespace crossref::sim::ptx {

/// "40 s", "3 min" or "2 h".
std::string describe_seconds(double seconds);

class Progress {
 public:
  /// `is_again` is for the runs that try other values in place of undefined ones.
  Progress(const Launch& launch, bool is_again) : launch_(launch), is_again_(is_again) {}

  /// So many clusters have ended.
  void show(std::uint64_t clusters) const;
  /// The pace changes here, as it does with the number of threads.
  void measure_from(std::uint64_t clusters);

 private:
  using Clock = std::chrono::steady_clock;

  const Launch& launch_;
  bool is_again_;
  Clock::time_point since_ = Clock::now();
  std::uint64_t clusters_before_{};
};

}  // namespace crossref::sim::ptx
