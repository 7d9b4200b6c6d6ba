// The functions that instrumented kernels call at each memory access.
#pragma once

#include "sim/source/engine_state.h"

namespace crossref::sim {

/// Forgets the accesses of the last launch.
void begin_accesses();

/// Call it at each comparison that a kernel makes. One that follows a strong read shows that the read steers.
inline void note_comparison() {
  if (engine.last_poll != nullptr) engine.last_poll->steers = true;
}

}  // namespace crossref::sim
