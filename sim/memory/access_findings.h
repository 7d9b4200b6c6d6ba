// Describes faulty memory accesses, and adds them to the launch's findings.
#pragma once

#include "sim/memory/access.h"

namespace crossref::sim {

/// `now` and `before` are the instructions that the race's two stamps refer to.
void report_race(const Race& race, const Site& now, const Site& before);

/// The running thread reads shared memory that its block has not written.
[[gnu::noinline]] void report_unset(const Region& region, std::uintptr_t address, const Site& site);

/// The running thread accesses memory outside every region.
[[gnu::noinline]] void report_stray(const Regions& regions, std::uintptr_t address, std::size_t bytes,
                                    const Site& site);

/// `region` holds the address, or is null if none does.
[[gnu::noinline]] void report_misaligned(const Region* region, std::uintptr_t address, std::size_t alignment,
                                         CallSite site);

}  // namespace crossref::sim
