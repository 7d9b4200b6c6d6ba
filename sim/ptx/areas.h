// Finds the memory at a generic address, and checks that a thread may use it.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// One thread's access, as far as it decides whether the access is legal.
struct Reach {
  int lane{};
  StateSpace space{};
  u64 address{};  ///< A generic one.
  u32 bytes{}, alignment{};
  bool writes{};
};

/// It is made at the first use.
Area& area_of(Machine& machine, Allocation& allocation);

/// Halts the launch if the thread may not make the access.
Area& locate(Machine& machine, const Warp& warp, const Site& site, const Reach& reach);

/// The same, but it first tries the area of the site's last access.
inline Area& area_for(Machine& machine, const Warp& warp, Site& site, const Reach& reach) {
  if (!site.region->holds(reach.address, reach.bytes) || (reach.address & (reach.alignment - 1)) != 0)
    site.region = &locate(machine, warp, site, reach);
  return static_cast<Area&>(*site.region);
}

/// The memory from a generic address to the end of its region, with no checks. Empty if there is none.
std::span<const std::byte> peek(Machine& machine, const Warp& warp, int lane, u64 address);

}  // namespace crossref::sim::ptx
