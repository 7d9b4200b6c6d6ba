// The functions that instrumented kernels call at each memory access.
#pragma once

namespace crossref::sim {

/// Forgets the accesses of the last launch.
void begin_accesses();

}  // namespace crossref::sim
