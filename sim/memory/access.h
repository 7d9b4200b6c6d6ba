// The kinds of memory access, and the instructions that make them.
#pragma once

#include <cstdint>

#include "sim/memory/regions.h"
#include "sim/memory/source_lines.h"

namespace crossref::sim {

/// Atomics do not race with each other. Volatile accesses to global memory count as atomic, as in PTX.
enum class Access : std::uint8_t { read, write, atomic_read, atomic_write };

constexpr bool is_write(Access access) { return access == Access::write || access == Access::atomic_write; }

/// An instruction that accesses memory.
struct Site {
  CallSite address{};
  Region* region{};  ///< Where its last access went.
  Access access{};
  bool peeks{};  ///< It reads a value only to compare-and-swap it next.
};

/// Two accesses to one address that nothing orders.
struct Race {
  const Region* region{};
  std::uintptr_t address{};
  Stamp now{}, before{};
};

}  // namespace crossref::sim
