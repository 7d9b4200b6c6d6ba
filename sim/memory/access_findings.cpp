#include "sim/memory/access_findings.h"

namespace crossref::sim {

std::string access_verb(const Site& site, bool writes) {
  const bool is_atomic = site.scope != Scope::none && !site.is_volatile;
  return std::string(is_atomic ? "atomically " : "") + (writes || site.updates ? "writes" : "reads");
}

Finding race_finding(const LaunchState& launch, const Race& race, const Site& now, const Site& before) {
  const bool shared = race.region->space == Space::shared;
  const auto block = [&](const Stamp& stamp) { return launch.order.block_at(stamp.time); };
  std::string why = " it, and nothing orders the two";
  if (race.lacks_acquire) {
    why += "; the later thread has read the flag, but needs a fence after that";
  } else if (now.scope != Scope::none && before.scope != Scope::none) {
    const bool too_narrow =
        block(race.now) != block(race.before) && (now.scope == Scope::block || before.scope == Scope::block);
    why +=
        too_narrow ? "; an atomic of block scope is not atomic for other blocks" : "; volatile is not enough";
  }
  return {.kind = shared ? FaultKind::shared_race : FaultKind::global_race,
          .title = shared ? "race on shared memory" : "race on global memory",
          .site = now.address,
          .other_site = before.address,
          .detail = launch.who(block(race.now), race.now.thread) + " " + access_verb(now, race.now.writes) +
                    " " + describe_place(*race.region, race.offset),
          .other_detail = launch.who(block(race.before), race.before.thread) + " " +
                          access_verb(before, race.before.writes) + why};
}

Finding unset_finding(const std::string& who, const Site& site, const Region& region, std::size_t offset) {
  const bool shared = region.space == Space::shared;
  return {.kind = shared ? FaultKind::unset_shared : FaultKind::unset_global,
          .title = std::string("read of unset ") +
                   (shared                          ? "shared"
                    : region.space == Space::global ? "global"
                                                    : "local") +
                   " memory",
          .site = site.address,
          .detail = who + (site.updates ? " updates " : " reads ") + describe_place(region, offset) +
                    (shared ? ", which its block has not written" : ", which nothing has written")};
}

Finding stray_finding(const std::string& who, const Site& site, bool writes, std::size_t bytes,
                      const std::string& place) {
  return {.kind = FaultKind::out_of_bounds,
          .title = writes ? "out-of-bounds write" : "out-of-bounds read",
          .site = site.address,
          .detail = who + " " + access_verb(site, writes) + " " + std::to_string(bytes) + " bytes " + place};
}

Finding misaligned_finding(const std::string& who, CallSite site, const Region* region,
                           std::uintptr_t address, std::size_t alignment) {
  return {.kind = FaultKind::misaligned,
          .title = "misaligned access",
          .site = site,
          .detail = who + " needs an address that is a multiple of " + std::to_string(alignment) +
                    ", but is " + std::to_string(address % alignment) + " past one" +
                    (region != nullptr ? ", at " + describe_place(*region, address - region->begin) : "")};
}

}  // namespace crossref::sim
