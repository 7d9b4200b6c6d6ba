// Work runs as soon as it is queued. Vector clocks record the order that CUDA would have guaranteed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "sim/device/process.h"

namespace crossref::sim::device {

/// A sequence of operations that run one after another: a stream, or a branch of a graph.
using Lane = std::uint64_t;

inline Lane new_lane() {
  static Lane last = 0;
  return ++last;
}

struct Moment {
  Lane lane{};
  std::uint64_t tick{};
};

/// The operations that are known to have ended.
class Clock {
 public:
  /// The last kernels of its lane, which a dependent launch need not wait for. join() does not pass them on.
  std::vector<Moment> unfinished;

  [[nodiscard]] bool has(Moment moment) const {
    const auto found = ticks_.find(moment.lane);
    return found != ticks_.end() && found->second >= moment.tick;
  }

  void join(const Clock& other) {
    for (const auto& [lane, tick] : other.ticks_) ticks_[lane] = std::max(ticks_[lane], tick);
  }

  /// Adds a new operation of the lane.
  Moment advance(Lane lane) {
    static std::uint64_t last = 0;
    return {lane, ticks_[lane] = ++last};
  }

  /// Drops what `known` has too, which keeps a clock small.
  void forget(const Clock& known) {
    std::erase_if(ticks_, [&](const auto& entry) { return known.has({entry.first, entry.second}); });
  }

 private:
  std::map<Lane, std::uint64_t> ticks_;
};

/// What the host has waited for. Its threads share one, since the device cannot see how they order each
/// other. Everything that is queued later comes after it, so other clocks need not repeat it.
inline Clock& host_clock() { return the<Clock>(); }

}  // namespace crossref::sim::device
