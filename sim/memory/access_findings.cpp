#include "sim/memory/access_findings.h"

#include "sim/memory/launch_state.h"

namespace crossref::sim {
namespace {

std::string verb(Access access) {
  constexpr const char* verbs[] = {"reads", "writes", "atomically reads", "atomically writes"};
  return verbs[static_cast<int>(access)];
}

}  // namespace

void report_race(const Race& race, const Site& now, const Site& before) {
  const bool shared = race.region->space == Space::shared;
  const FaultKind kind = shared ? FaultKind::shared_race : FaultKind::global_race;
  if (!device.wants(kind, now.address, before.address)) return;
  // The earlier read found the memory unset only because it won the race, so the race is the real fault.
  std::erase_if(device.findings, [&](const Finding& finding) {
    return finding.kind == FaultKind::unset_shared && finding.site == before.address;
  });
  const auto who = [](const Stamp& stamp) {
    return device.who(device.order.block_at(stamp.time), stamp.thread);
  };
  device.findings.push_back(
      {.kind = kind,
       .title = shared ? "race on shared memory" : "race on global memory",
       .site = now.address,
       .other_site = before.address,
       .detail = who(race.now) + " " + verb(now.access) + " " + describe_place(*race.region, race.address),
       .other_detail = who(race.before) + " " + verb(before.access) + " it, and nothing orders the two"});
}

void report_unset(const Region& region, std::uintptr_t address, const Site& site) {
  if (!device.wants(FaultKind::unset_shared, site.address, nullptr)) return;
  device.findings.push_back({.kind = FaultKind::unset_shared,
                             .title = "read of unset shared memory",
                             .site = site.address,
                             .detail = device.who(device.thread) + " " +
                                       (site.access == Access::atomic_write ? "updates " : "reads ") +
                                       describe_place(region, address) +
                                       ", which its block has not written"});
}

void report_stray(const Regions& regions, std::uintptr_t address, std::size_t bytes, const Site& site) {
  device.findings.push_back({.kind = FaultKind::out_of_bounds,
                             .title = is_write(site.access) ? "out-of-bounds write" : "out-of-bounds read",
                             .site = site.address,
                             .detail = device.who(device.thread) + " " + verb(site.access) + " " +
                                       std::to_string(bytes) + " bytes " + regions.describe_stray(address)});
}

void report_misaligned(const Region* region, std::uintptr_t address, std::size_t alignment, CallSite site) {
  device.findings.push_back(
      {.kind = FaultKind::misaligned,
       .title = "misaligned access",
       .site = site,
       .detail = device.who(device.thread) + " needs an address that is a multiple of " +
                 std::to_string(alignment) + ", but is " + std::to_string(address % alignment) + " past one" +
                 (region != nullptr ? ", at " + describe_place(*region, address) : "")});
}

}  // namespace crossref::sim
