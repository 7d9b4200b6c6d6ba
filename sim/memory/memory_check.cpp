#include "sim/memory/memory_check.h"

#include <algorithm>
#include <new>
#include <utility>

namespace crossref::sim {

MemoryChecker checker;

namespace {

/// How much a launch may access of tensors of 2 GiB or more, in which every byte needs a shadow cell.
constexpr std::size_t most_huge_bytes = std::size_t{16} << 20;
constexpr std::byte poison{0xff};  // This is NaN in every floating-point type.

std::byte* pointer(std::uintptr_t address) { return reinterpret_cast<std::byte*>(address); }  // NOLINT

void report(const Race& race) {
  report_race(race, checker.sites[race.now.site], checker.sites[race.before.site]);
}

}  // namespace

void note_conflict(const Race& race, std::size_t bytes) {
  const Access now = checker.sites[race.now.site].access, before = checker.sites[race.before.site].access;
  if (now == Access::write) {
    if (checker.write_unsettled) return;
    checker.write_unsettled = true;
    checker.unsettled = race;
    checker.overwritten.place = pointer(race.address);
    checker.overwritten.bytes.assign(pointer(race.address), pointer(race.address) + bytes);
  } else if (now == Access::read && before == Access::atomic_write) {
    checker.unless_peeking.try_emplace(race.now.site, race);
  } else if (now == Access::atomic_write && before == Access::read) {
    checker.unless_peeking.try_emplace(race.before.site, race);
  } else {
    report(race);
  }
}

std::uint16_t find_site(CallSite address, Access access) {
  auto slot = static_cast<std::uint16_t>(reinterpret_cast<std::uintptr_t>(address));
  while (checker.sites[slot].address != nullptr && checker.sites[slot].address != address) ++slot;
  if (checker.sites[slot].address == nullptr) {
    if (checker.used_sites.size() > checker.sites.size() / 2) {
      device.declined = "it has too many memory instructions for the simulator";
      device.halt();
    }
    checker.sites[slot] = {.address = address, .region = &checker.nowhere, .access = access};
    checker.used_sites.push_back(slot);
  }
  return slot;
}

Region* locate(Site& site, std::uintptr_t address, std::size_t bytes, bool writes) {
  Region* region = checker.regions.find(address, bytes);
  if (region == nullptr || (writes && region->space == Space::constant)) {
    report_stray(checker.regions, address, bytes, site);
    device.halt();
  }
  if (region->space == Space::constant) return nullptr;
  try {
    if (region->cells == nullptr ||
        (((address - region->begin) | bytes) & ((1U << region->shift) - 1)) != 0) {
      checker.regions.refine(*region, address, bytes, device.order.launch_start);
    }
    if (region->size >> 31 != 0) {
      checker.huge_bytes += bytes;
      if (checker.huge_bytes > most_huge_bytes) throw std::bad_alloc();
    }
    if (writes && region->is_sparse()) {
      checker.undo_log.save(pointer(address), bytes);
    } else if (writes && region->space == Space::global && !std::exchange(region->written, true)) {
      checker.undo_log.save(region->data(), region->size);
    }
  } catch (const std::bad_alloc&) {
    device.declined = "its tensors are too large for the simulator's memory";
    device.too_large = true;
  }
  if (!device.declined.empty()) device.halt();
  // A site does not remember a sparse region. Each write to one must come here to be saved, and a module's
  // data surrounds its shared variables, whose accesses would be taken for its own.
  if (!region->is_sparse()) site.region = region;
  return region;
}

void halt_misaligned(std::uintptr_t address, std::size_t alignment, CallSite site) {
  report_misaligned(checker.regions.find(address, 1), address, alignment, site);
  device.halt();
}

void begin_memory(const std::vector<Buffer>& buffers, std::size_t shared_guard) {
  for (const std::uint16_t slot : checker.used_sites) checker.sites[slot] = {};
  checker.used_sites.clear();
  checker.unless_peeking.clear();
  checker.undo_log.clear();
  checker.huge_bytes = 0;
  checker.last_read = 0;
  checker.write_unsettled = false;
  checker.regions.reset(buffers, shared_guard);
}

void add_shared(const void* variable, std::size_t size, std::string name) {
  std::fill_n(checker.regions.add(Space::shared, variable, size, std::move(name)).data(), size, poison);
}

void begin_block_memory() {
  for (const Region* region : checker.regions.shared()) std::fill_n(region->data(), region->size, poison);
}

void end_memory() {
  if (device.halted) return;
  for (const auto& [slot, race] : checker.unless_peeking) {
    if (!checker.sites[slot].peeks) report(race);
  }
}

void judge_write() {
  checker.write_unsettled = false;
  const Saved& old = checker.overwritten;
  if (!std::equal(old.bytes.begin(), old.bytes.end(), old.place)) report(checker.unsettled);
}

}  // namespace crossref::sim
