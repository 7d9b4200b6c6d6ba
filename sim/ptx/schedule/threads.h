// Runs the rest of a launch on several threads, with exactly the outcome of one.
//
// The threads take batches of clusters in order, and work on the real memory under one undo log. Each has its
// own Machine, which sees only its own accesses. That is enough if the blocks share no data but atomics, and
// a block's first atomic waits until all earlier blocks have ended. If anything else happens, such as a
// fault, a printf, or a block that reads what another writes, the threads stop and all their work is undone.
#pragma once

#include <functional>

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

struct SharedWork {
  u64 first{}, end{};  ///< Of the clusters.
  u64 batch{};         ///< So many at a time.
  unsigned threads{};
  /// It is asked at the start of each batch, with the work and the number of all the clusters before it.
  std::function<bool(u64 work, u64 clusters)> is_too_slow;
  /// The calling thread calls it a few times a second, with the number of clusters that have ended.
  std::function<void(u64 clusters)> show_progress;
};

/// `machine` has run the clusters before the first to their end. It either gains the accesses, doubts and
/// work of the others, or else the result is false and nothing has changed.
bool run_on_threads(Machine& machine, const LaunchShape& shape, const SharedWork& work);

}  // namespace crossref::sim::ptx
