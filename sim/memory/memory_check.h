// Checks each access that a kernel makes: its bounds, its alignment, and what it races with.
#pragma once

#include <map>
#include <vector>

#include "sim/memory/launch_state.h"

namespace crossref::sim {

void begin_memory(const std::vector<Buffer>& buffers);
/// Poisons shared memory for the next block.
void begin_block_memory();
/// Reports what could only be judged once every thread had run.
void end_memory();

extern bool write_unsettled __attribute__((visibility("hidden")));
void judge_write();

/// A hook runs before its store, and a store that leaves the value as it was is no race. So a write in
/// conflict is judged here, once it has happened.
inline void settle_write() {
  if (write_unsettled) [[unlikely]] {
    judge_write();
  }
}

/// The bytes of static shared memory that the launch has declared so far.
std::size_t static_shared_bytes();

/// The contents of each allocation that the launch wrote.
using Contents = std::map<std::uintptr_t, std::vector<std::byte>>;
Contents written_memory();
void undo_writes();

/// For when the clock restarts.
void forget_accesses();

}  // namespace crossref::sim
