// Tells a launch's scratch memory from its results.
//
// A split reduction passes whole tiles from block to block, with rows past the matrix's end that were never
// set. Those change what the launch leaves in its workspace, but nothing that is used.
#pragma once

#include <map>

#include "sim/memory/undo_log.h"
#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// Bytes of each allocation.
using Scratch = std::map<const Allocation*, ByteSet>;

/// Adds to `scratch` the bytes in which two runs of `machine`'s launch differ. Returns false unless each was
/// unset before the launch, and is read by it.
bool differ_only_in_scratch(const Machine& machine, const Contents& first, const Contents& second,
                            Scratch& scratch);

}  // namespace crossref::sim::ptx
