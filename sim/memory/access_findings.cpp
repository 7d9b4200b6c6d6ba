#include "sim/memory/access_findings.h"

namespace crossref::sim {
namespace {

/// "block (0,0,0) thread (0,0,0) starts a copy that writes"
std::string actor(const LaunchState& launch, const Stamp& stamp, const Site& site) {
  const char* how = site.channel == Channel::none      ? " "
                    : site.channel == Channel::product ? " starts a wgmma that "
                                                       : " starts a copy that ";
  return launch.who(launch.order.block_at(stamp.time), stamp.thread) + how + access_verb(site, stamp.writes);
}

/// What the later thread lacks, if the earlier access is asynchronous.
std::string missing_wait(const LaunchState& launch, const Race& race) {
  const Channel channel = race.before.channel();
  if (channel == Channel::transaction) {
    const Transaction& copy = launch.order.transactions_at(race.before.time).front();
    return "the copy ends with phase " + std::to_string(copy.phase) + " of its mbarrier, which " +
           (race.now.writes ? "the later thread" : "the reader") + " has not waited for; " +
           (copy.is_surplus
                ? "earlier copies had completed the phase before, so the expected byte count is too small"
                : "check the wait, its mbarrier, its parity and the expected bytes");
  }
  if (race.is_early_read) return "no wait for that copy, with a barrier after it, comes before the read";
  if (race.was_awaited && channel == Channel::product)
    return "that thread waits for it, but no barrier or release of the stage follows the wait and precedes "
           "the write";
  if (race.was_awaited)
    return "that thread has waited for it, but no barrier orders the wait before the later access";
  return std::string("no ") +
         (channel == Channel::copy        ? "cp.async.wait_group or mbarrier wait"
          : channel == Channel::product   ? "wgmma.wait_group"
          : channel == Channel::bulk_read ? "cp.async.bulk.wait_group"
                                          : "cp.async.bulk.wait_group without .read") +
         " that covers it comes before the later access";
}

const char* race_title(const Race& race) {
  if (kind_of(race) != FaultKind::async)
    return race.region->space == Space::shared ? "race on shared memory" : "race on global memory";
  return !race.now.writes     ? "read before its wait"
         : race.before.writes ? "write during another write"
                              : "overwrite of memory that is still in use";
}

}  // namespace

FaultKind kind_of(const Race& race) {
  if (race.before.channel() != Channel::none || (race.now.channel() != Channel::none && race.now.writes))
    return FaultKind::async;
  return race.region->space == Space::shared ? FaultKind::shared_race : FaultKind::global_race;
}

std::string access_verb(const Site& site, bool writes) {
  const bool is_atomic = site.scope != Scope::none && !site.is_volatile;
  return std::string(is_atomic ? "atomically " : "") + (writes || site.updates ? "writes" : "reads");
}

Finding race_finding(const LaunchState& launch, const Race& race, const Site& now, const Site& before) {
  const auto block = [&](const Stamp& stamp) { return launch.order.block_at(stamp.time); };
  std::string why = " it, and nothing orders the two";
  if (race.before.channel() != Channel::none) {
    why = " it, and " + missing_wait(launch, race);
    // A warp that runs ahead to refill a stage looks the same as one that has not yet filled it.
    if (race.before.channel() == Channel::copy && !race.now.writes && !race.is_early_read &&
        !launch.order.in_own_warp(race.before, race.now.thread) &&
        !launch.order.is_before_barrier(race.before))
      why +=
          "; or, if the read is meant for the old contents, the copy overwrites a stage that is still in use";
  } else if (race.lacks_acquire) {
    why += "; the later thread has read the flag, but needs a fence after that";
  } else if (now.scope != Scope::none && before.scope != Scope::none) {
    const bool too_narrow =
        block(race.now) != block(race.before) && (now.scope == Scope::block || before.scope == Scope::block);
    why +=
        too_narrow ? "; an atomic of block scope is not atomic for other blocks" : "; volatile is not enough";
  }
  return {.kind = kind_of(race),
          .title = race_title(race),
          .site = now.address,
          .other_site = before.address,
          .detail = actor(launch, race.now, now) + " " + describe_place(*race.region, race.offset),
          .other_detail = actor(launch, race.before, before) + why};
}

Finding proxy_finding(const LaunchState& launch, const Race& pair, const Site& read, const Site& write) {
  return {.kind = FaultKind::async,
          .title = "missing proxy fence",
          .site = read.address,
          .other_site = write.address,
          .detail = actor(launch, pair.now, read) + " " + describe_place(*pair.region, pair.offset),
          .other_detail = actor(launch, pair.before, write) +
                          " it with an ordinary store, and no fence.proxy.async lies between the two"};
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
