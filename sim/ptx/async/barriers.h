// The instructions at which threads wait until others arrive: a block's 16 barriers, the cluster's, and
// wgmma's wait.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// Call it when the warp has run as far as it can. Returns true if it can go on at once.
bool reach_barrier(Machine& machine, Warp& warp);

/// Call it after each of the running block's warps has had its turn. It lets those go on that need wait no
/// longer.
void release_waiting(Machine& machine);

/// The Effect of barrier.cluster.arrive. `mode` is 1 if it is relaxed.
void arrive_at_cluster(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);

/// For a cluster in which no thread can ever go on. It says who waits for what.
[[noreturn]] void halt_in_deadlock(Machine& machine);

}  // namespace crossref::sim::ptx
