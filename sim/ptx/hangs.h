// Tells a block that can never end from one that merely has much to do.
//
// A block is hung if it comes back to a state that it was in before, and nothing has changed in global memory
// since. Only those registers count that can decide a branch or reach memory, so a loop that also sums or
// counts is found too.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

class HangWatch {
 public:
  /// Call it now and then for the running block, when all its threads are ready or have exited.
  bool is_hung(const Machine& machine);

 private:
  // Brent's method: each state is compared with one that is kept ever longer.
  u64 changes_{}, kept_{}, seen_{};
  std::size_t stores_{};  ///< How many of the kernel's stores had run when `watched_` was chosen.
  std::vector<Register> watched_;
};

}  // namespace crossref::sim::ptx
