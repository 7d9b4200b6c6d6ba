// Runs the threads of a block as fibers, which switch at barriers and warp operations.
#pragma once

#include <optional>

#include "sim/memory/launch_state.h"

namespace crossref::sim {

/// A shuffle that reads a lane outside its mask gets an undefined value: `undefined_byte`, repeated.
void begin_threads(std::uint8_t undefined_byte);

/// Runs the block at crossref_sim_position until its threads end or the launch halts.
void run_block();

/// The launch's first shuffle that gave an undefined value. It is a fault only if the value is used.
std::optional<Finding> undefined_shuffle();

/// Lets the block's other threads run, for one that spins on a flag.
void yield_thread();

}  // namespace crossref::sim
