// Times a piece of work and its peer by turns, so that both meet the same machine.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

namespace crossref {

inline double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Each function does `items` of work and gives its seconds. The counters are of each one's best time.
inline void beside(benchmark::State& state, double items, const std::function<double()>& own,
                   const std::function<double()>& peer) {
  double own_best = HUGE_VAL;
  double peer_best = HUGE_VAL;
  while (state.KeepRunning()) {
    own_best = std::min(own_best, own());
    peer_best = std::min(peer_best, peer());
  }
  state.counters["own/s"] = items / own_best;
  state.counters["peer/s"] = items / peer_best;
  state.counters["ratio"] = peer_best / own_best;
}

}  // namespace crossref
