// Tells the memory checks where a compiled kernel keeps its arguments, variables and shared memory.
#pragma once

#include <vector>

#include "sim/memory/buffer.h"

namespace crossref::sim {

/// Starts the memory checks for a launch of `engine.kernel`.
void begin_kernel_memory(const std::vector<Buffer>& buffers);

/// The bytes of static shared memory that the launch has declared so far.
std::size_t static_shared_bytes();

}  // namespace crossref::sim
