// Describes faulty memory accesses. `who` is the thread, as LaunchState::who() gives it.
#pragma once

#include "sim/memory/launch_state.h"
#include "sim/memory/region.h"

namespace crossref::sim {

/// "reads", "atomically writes" and so on.
std::string access_verb(const Site& site, bool writes);

FaultKind kind_of(const Race& race);

/// `now` and `before` are the instructions that the race's two stamps refer to.
Finding race_finding(const LaunchState& launch, const Race& race, const Site& now, const Site& before);

/// The two accesses are ordered, but the read is in the asynchronous proxy and no fence for that lies between
/// them.
Finding proxy_finding(const LaunchState& launch, const Race& pair, const Site& read, const Site& write);

/// The thread reads memory that nothing has written.
Finding unset_finding(const std::string& who, const Site& site, const Region& region, std::size_t offset);

/// The thread accesses memory that it may not. `place` is as describe_stray() gives it.
Finding stray_finding(const std::string& who, const Site& site, bool writes, std::size_t bytes,
                      const std::string& place);

/// `region` holds the address, or is null if none does.
Finding misaligned_finding(const std::string& who, CallSite site, const Region* region,
                           std::uintptr_t address, std::size_t alignment);

}  // namespace crossref::sim
