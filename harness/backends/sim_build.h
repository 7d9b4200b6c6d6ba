// Builds a user's GPU source for the simulator.
#pragma once

#include <filesystem>

#include "harness/backends/sources.h"

namespace crossref::harness {

/// Returns the built library, from the cache if the sources and their headers are unchanged. `shipped` is
/// lib/crossref. Throws InputError if the source does not compile, or uses something that cannot be
/// simulated.
std::filesystem::path build_for_simulator(const Sources& sources, int warp_size,
                                          const std::filesystem::path& shipped);

}  // namespace crossref::harness
