// Checks each access that a kernel makes: its bounds, and what it races with. The common path is inline,
// because an engine takes it for every load and store.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "sim/memory/access_findings.h"
#include "sim/memory/launch_state.h"
#include "sim/memory/undo_log.h"

namespace crossref::sim {

struct MemoryChecker {
  Regions regions;
  UndoLog undo_log;

  Region nowhere;                   ///< The region of a site that has made no access yet.
  std::array<Site, 1 << 16> sites;  ///< A hash table, by the low bits of the instruction's address.
  std::vector<std::uint16_t> used_sites;

  bool write_unsettled{};  ///< A conflicting write is waiting for settle_write().
  Race unsettled;
  Saved overwritten;
  /// Races between a plain read and an atomic, by the site of the read. They count unless that site peeks.
  std::map<std::uint16_t, Race> unless_peeking;
  std::uintptr_t last_read{};
  std::uint16_t last_read_site{};

  std::size_t huge_bytes{};  ///< How much the launch has accessed of tensors of 2 GiB or more.
};

extern MemoryChecker checker __attribute__((visibility("hidden")));

/// Starts a launch with these buffers as its global memory. See Regions::reset() for `shared_guard`.
void begin_memory(const std::vector<Buffer>& buffers, std::size_t shared_guard);
/// Adds a variable in shared memory to the launch, and fills it with NaN.
void add_shared(const void* variable, std::size_t size, std::string name);
/// Fills shared memory with NaN for the next block.
void begin_block_memory();
/// Reports the races that can only be judged once every thread has run.
void end_memory();

// The rare paths of the inline functions below.
void judge_write();
[[gnu::noinline]] void note_conflict(const Race& race, std::size_t bytes);
[[gnu::noinline]] std::uint16_t find_site(CallSite address, Access access);
/// Finds the region of an access and prepares its shadow. Returns null if there is nothing to check.
[[gnu::noinline]] Region* locate(Site& site, std::uintptr_t address, std::size_t bytes, bool writes);

/// A write is checked before it happens, but one that leaves the value unchanged is no race. So a conflicting
/// write is judged here, afterwards. Call this before the next write, and before switching threads.
inline void settle_write() {
  if (checker.write_unsettled) [[unlikely]] {
    judge_write();
  }
}

/// Call this before a compare-and-swap, an atomic minimum or an atomic maximum. Kernels precede those with a
/// plain read of the same address, which is harmless.
inline void excuse_last_read(std::uintptr_t address) {
  if (checker.last_read == address) checker.sites[checker.last_read_site].peeks = true;
}

/// Reports the access and halts the launch.
[[noreturn]] void halt_misaligned(std::uintptr_t address, std::size_t alignment, CallSite site);

/// Compares an access with the earlier ones that a shadow cell records, and then records it there.
template <Access access>
[[gnu::always_inline]] inline void check_cell(Cell& cell, const Stamp& now, const Region& region,
                                              std::uintptr_t address, std::size_t bytes, Time since) {
  const Ordering& order = device.order;
  const auto check = [&](const Stamp& before, bool was_write) {
    if (before.time >= since && !order.after(before, was_write, now.thread)) [[unlikely]] {
      note_conflict({&region, address, now, before}, bytes);
    }
  };
  check(cell.write, true);
  if (cell.latest.time >= since) {
    const auto check_reader = [&](const Stamp& before) {
      const Access other = checker.sites[before.site].access;
      if (access == Access::write || (access == Access::read && other == Access::atomic_write) ||
          (access == Access::atomic_write && other == Access::read)) {
        check(before, other == Access::atomic_write);
      }
    };
    if (access != Access::read || region.has_atomics) {
      check_reader(cell.latest);
      check_reader(cell.earlier);
    }
    // A cell has room for two readers. Of three unordered ones, it keeps one in another warp, since a writer
    // is least likely to be ordered after that one.
    if (access != Access::write && !order.plainly_after(cell.latest, now.thread)) {
      const Stamp& kept = cell.earlier;
      if (kept.time < since || order.plainly_after(kept, now.thread) ||
          (kept.time >= order.block_start && order.same_warp(kept.thread, now.thread))) {
        cell.earlier = cell.latest;
      }
    }
  }
  (access == Access::write ? cell.write : cell.latest) = now;
}

/// Checks an access that the running thread is about to make, and halts the launch if it is out of bounds.
/// `needs_value` says that the access is a fault if nothing has been written there. Before a write, call
/// settle_write().
template <Access access>
[[gnu::always_inline]] inline void check_access(std::uintptr_t address, std::size_t bytes, CallSite caller,
                                                bool needs_value) {
  auto slot = static_cast<std::uint16_t>(reinterpret_cast<std::uintptr_t>(caller));
  if (checker.sites[slot].address != caller) slot = find_site(caller, access);
  Site& site = checker.sites[slot];
  Region* region = site.region;
  if (!region->holds(address, bytes) ||
      (((address - region->begin) | bytes) & ((1U << region->shift) - 1)) != 0) {
    region = locate(site, address, bytes, is_write(access));
    if (region == nullptr) return;
  }
  if (access == Access::read) {
    checker.last_read = address;
    checker.last_read_site = slot;
  }

  if (access == Access::atomic_write) region->has_atomics = true;

  const bool shared = region->space == Space::shared;
  const Time since = shared ? device.order.block_start : device.order.launch_start;
  const Stamp now{device.order.now, static_cast<std::uint16_t>(device.thread), slot};
  Cell* const first = region->cells + ((address - region->begin) >> region->shift);
  Cell* const end = first + (bytes >> region->shift);
  bool set = false;
  for (Cell* cell = first; cell != end; ++cell) {
    set |= cell->write.time >= since;
    check_cell<access>(*cell, now, *region, address, bytes, since);
  }
  // A struct's padding and a vector's unused lanes may be unset. They hold NaN, which shows if they are used.
  if (!shared || set || access == Access::write) return;
  if (needs_value) return report_unset(*region, address, site);
  for (Cell* cell = first; cell != end; ++cell) cell->write = {device.order.block_start, now.thread, slot};
}

}  // namespace crossref::sim
