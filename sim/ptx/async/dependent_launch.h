// griddepcontrol, and the check of accesses that need its wait. The earlier kernels have always ended, so no
// thread really waits. It only notes that it has, and the checker's order says who comes after that.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// Whether the running block's accesses to this area must be given to note_overlap().
inline bool may_overlap(const Machine& machine, const Area& area) {
  return (machine.launch.is_dependent || !machine.block->state.triggers.passages.empty()) &&
         area.allocation != nullptr;
}

/// Reports an access that conflicts with an unfinished kernel and comes after no wait, and records one that
/// comes after a trigger.
void note_overlap(Machine& machine, const Touch& touch, bool writes);

}  // namespace crossref::sim::ptx
