// Tells a cluster that can never end from one that merely has much to do.
//
// A cluster is hung if it comes back to a state that it was in before, and nothing has changed in global
// memory since. Only those registers count that can decide a branch or reach memory, so a loop that also sums
// or counts is found too.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

class HangWatch {
 public:
  /// Call it after each round of the running cluster, when none of its threads is parked.
  bool is_hung(const Machine& machine);

 private:
  void choose_registers(const Machine& machine);
  /// A hash of the whole cluster's state, or of one thread's, which is far cheaper.
  [[nodiscard]] u64 state(const Cluster& cluster, bool is_whole) const;

  u64 changes_{};
  // Brent's method: each state is compared with one that is kept ever longer.
  u64 rounds_{}, kept_part_{}, kept_whole_{};
  std::vector<Register> watched_;
};

}  // namespace crossref::sim::ptx
