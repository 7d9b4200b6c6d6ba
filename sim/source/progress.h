// Tells a block that will never end from one that merely has much to do.
//
// A loop ends through a comparison, or by walking a pointer. So a block makes progress whenever one of its
// threads touches an address for the first time, or makes a comparison that is new and whose two sides are
// closer than they were the last time. A counter that wraps or is stuck makes no new one, and one that has
// stepped past its bound moves away from it. Blocks that have run for long are watched now and then, and one
// that makes no progress for much longer than it made any is hung.
#pragma once

#include <cstdint>

#include "sim/memory/source_lines.h"

namespace crossref::sim {

/// It ends the reason for declining a launch that is past the budget.
inline constexpr const char* raising_budget = ". To let it run longer, raise CROSSREF_SIM_BUDGET";

void begin_progress();
/// Call this before each block, and end_block_progress() after it.
void begin_block_progress();
/// A block that waits forever on global memory is set aside, since a later block may write that memory. This
/// lets the launch go on with the later blocks, and gives the verdict once they have run.
void end_block_progress(bool is_last);

/// Call these once `engine.work` is past `engine.attention`. They may end the block.
void attend();
void attend_to_access(std::uintptr_t address, CallSite site);

/// For an atomic or volatile read while `engine.watching`, once it has been checked.
void note_poll(std::uintptr_t address, std::size_t bytes);
/// Whether a thread that polls while `engine.watching` has had its turn.
bool should_yield();

}  // namespace crossref::sim
