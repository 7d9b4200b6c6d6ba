// Carries out the copies that one thread makes of a whole tile.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// An Effect, whose `mode` is an index into Program::bulk_copies.
void run_bulk_copy(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);

}  // namespace crossref::sim::ptx
