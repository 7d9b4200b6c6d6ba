// The memory that a compiled kernel may touch: its buffers, arguments, variables and shared memory.
#pragma once

#include <vector>

#include "sim/memory/region.h"
#include "sim/source/buffer.h"

namespace crossref::sim {

/// Lists the memory for a launch of `engine.kernel`.
void begin_kernel_memory(const std::vector<Buffer>& buffers);
/// Fills shared memory with NaN for the next block.
void begin_block_memory();

/// The region that holds the whole access, or null.
Region* find_region(std::uintptr_t address, std::size_t bytes);
/// The buffer or shared variable that is closest to the address, or null.
const Region* nearest_region(std::uintptr_t address);

/// The bytes of static shared memory that the launch has declared so far.
std::size_t static_shared_bytes();

}  // namespace crossref::sim
