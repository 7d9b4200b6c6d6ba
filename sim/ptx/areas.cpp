#include "sim/ptx/areas.h"

#include <algorithm>

#include "sim/memory/access_findings.h"

namespace crossref::sim::ptx {
namespace {

bool is_in_window(u64 address, u64 window) { return address - window < window_bytes; }

/// The area that holds the generic address, or else the nearest one, or null.
Area* nearest_area(Machine& machine, u64 address) {
  if (is_in_window(address, local_window)) return &machine.local;
  if (is_in_window(address, parameter_window)) return &machine.parameters;
  // A negative index takes the address below the window, or to its top if the address has 32 bits.
  if (is_in_window(address + window_bytes / 2, shared_window) || is_in_window(address, shared_window)) {
    auto& blocks = machine.cluster->blocks;
    const bool is_remote =
        is_remote_address(address) && rank_in(address) < blocks.size() && blocks.size() > 1;
    auto& shared = is_remote ? blocks[rank_in(address)].remote : machine.block->shared;
    return &*std::ranges::min_element(shared, {}, [&](const Area& area) {
      return area.size == 0 ? area.distance(address) + 1 : area.distance(address);
    });
  }
  Allocation* allocation = machine.launch.find(address);
  return allocation == nullptr ? nullptr : &area_of(machine, *allocation);
}

}  // namespace

Area& area_of(Machine& machine, Allocation& allocation) {
  const auto [entry, is_new] = machine.areas.try_emplace(&allocation);
  if (is_new) {
    entry->second = {
        make_region(Space::global, allocation.address, allocation.size, allocation.data, allocation.name),
        &allocation, allocation.set};
    entry->second.is_input = machine.inputs.contains(&allocation);
  }
  return entry->second;
}

Area& locate(Machine& machine, const Warp& warp, const Site& site, const Reach& reach) {
  const u64 address = reach.address;
  Area* area = nearest_area(machine, address);
  const auto halt_astray = [&](const std::string& place, FaultKind kind = FaultKind::out_of_bounds,
                               const char* title = nullptr) {
    Finding finding = stray_finding(machine.who(warp, reach.lane), site, reach.writes, reach.bytes, place);
    finding.kind = kind;
    if (title != nullptr) finding.title = title;
    machine.halt(Ending::illegal_address, finding);
  };
  if (area == nullptr || !area->holds(address, reach.bytes)) {
    const bool is_shared =
        area != nullptr && area->space == Space::shared && area->distance(address) > shared_gap;
    halt_astray(!is_shared ? describe_stray(area, address)
                : is_remote_address(address) && area->owner == nullptr
                    ? "in the block of rank " + std::to_string(rank_in(address)) +
                          ", which its cluster does not have"
                    : "far from any shared memory: the index is wild");
  }
  const auto place = [&] { return "at " + describe_place(*area, address - area->begin); };
  const u64 window = window_of(reach.space);
  if (reach.space != StateSpace::generic &&
      (window == 0 ? area->allocation == nullptr : !is_in_window(address, window)))
    halt_astray(place() + ", which is in another state space");
  if (reach.writes && area == &machine.parameters) halt_astray(place() + ", which are read-only");
  if (const Allocation* allocation = area->allocation) {
    if (!allocation->freed_at.empty())
      halt_astray(place() + ", which was freed at " + allocation->freed_at, FaultKind::use_after_free,
                  "use after free");
    if (!allocation->forbidden.empty())
      halt_astray(place() + ", " + allocation->forbidden, FaultKind::wrong_side,
                  "access to memory that this device cannot reach");
  }
  if ((address & (reach.alignment - 1)) != 0)
    machine.halt(Ending::misaligned_address, misaligned_finding(machine.who(warp, reach.lane), site.address,
                                                                area, address, reach.alignment));
  if (reach.writes && area->is_input) throw InputWritten{};
  return *area;
}

std::span<const std::byte> peek(Machine& machine, const Warp& warp, int lane, u64 address) {
  const Area* area = nearest_area(machine, address);
  if (area == nullptr || !area->holds(address, 1) ||
      (area->allocation != nullptr && !area->allocation->freed_at.empty()))
    return {};
  const std::byte* data = area == &machine.local ? warp.local + lane * area->size : area->data;
  return std::span(data, area->size).subspan(address - area->begin);
}

}  // namespace crossref::sim::ptx
