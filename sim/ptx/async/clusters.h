// The rules for using another block's shared memory: that block must have started, and must not end
// meanwhile.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// Call it before a thread accesses an area that has an owner.
void visit_block(Machine& machine, const Touch& touch, bool writes);

/// Call it when the last thread of the running block has exited.
void leave_cluster(Machine& machine);

}  // namespace crossref::sim::ptx
