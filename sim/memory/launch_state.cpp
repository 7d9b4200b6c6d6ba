#include "sim/memory/launch_state.h"

#include <algorithm>

crossref::sim::abi::Position crossref_sim_position;

namespace crossref::sim {

Device device;

bool Device::wants(FaultKind kind, CallSite site, CallSite other_site) const {
  constexpr std::size_t most = 8;
  return findings.size() < most && std::ranges::none_of(
                                       findings,
                                       [&](const Finding& known) {
                                         return known.kind == kind && known.site == site &&
                                                known.other_site == other_site;
                                       });
}

std::string Device::who(std::size_t block, int thread_number) const {
  return "block " + describe(coordinates(block, shape.grid)) + " thread " +
         describe(coordinates(thread_number, shape.block));
}

abi::Index coordinates(std::uint64_t n, const abi::Index& size) {
  return {static_cast<unsigned>(n % size.x), static_cast<unsigned>(n / size.x % size.y),
          static_cast<unsigned>(n / size.x / size.y)};
}

std::string describe(const abi::Index& index) {
  return "(" + std::to_string(index.x) + "," + std::to_string(index.y) + "," + std::to_string(index.z) + ")";
}

}  // namespace crossref::sim
