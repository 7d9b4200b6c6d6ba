// Tells a block that will never end from one that merely has much to do.
//
// A loop ends through a comparison, or by walking a pointer. So a block makes progress whenever one of its
// threads touches an address for the first time, or makes a comparison that is new and whose two sides are
// closer than they were the last time. A counter that wraps or is stuck makes no new one, and one that has
// stepped past its bound moves away from it. Blocks that have run for long are watched now and then, and one
// that makes no progress for much longer than it made any is hung.
#pragma once

#include <cstdint>

#include "sim/memory/launch_state.h"

namespace crossref::sim {

void begin_progress();
/// Call it before each block, and its partner after.
void begin_block_progress();
/// A block that waits in vain for global memory is set aside, since a later block may be the one to write it.
/// This lets the launch go on with those, and gives the verdict once they have shown.
void end_block_progress(bool is_last);

/// Call these once `device.work` is past `device.attention`. They may end the block.
void attend();
void attend_to_access(std::uintptr_t address, CallSite site);

/// For an atomic or volatile read while `device.watching`, once it has been checked.
void note_poll(std::uintptr_t address, std::size_t bytes);
/// Whether a thread that polls while `device.watching` has had its turn.
bool should_yield();

}  // namespace crossref::sim
