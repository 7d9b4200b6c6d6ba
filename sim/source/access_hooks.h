// The functions that a compiled kernel calls for each memory access.
#pragma once

namespace crossref::sim {

/// Call it before each launch, so that a thread does not appear to spin on an address from the last one.
void begin_polls();

}  // namespace crossref::sim
