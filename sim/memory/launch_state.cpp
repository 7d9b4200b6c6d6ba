#include "sim/memory/launch_state.h"

#include <algorithm>
#include <cstdlib>

namespace crossref::sim {

Device device;

void Device::halt() {
  halted = true;
  abandon_thread();
  std::abort();
}

bool Device::wants(FaultKind kind, CallSite site, CallSite other_site) const {
  constexpr std::size_t most = 8;
  return findings.size() < most && std::ranges::none_of(
                                       findings,
                                       [&](const Finding& known) {
                                         return known.kind == kind && known.site == site &&
                                                known.other_site == other_site;
                                       });
}

std::string Device::who(std::size_t block_number, int thread_number) const {
  return "block " + describe_index(coordinates(block_number, grid)) + " thread " +
         describe_index(coordinates(thread_number, block));
}

}  // namespace crossref::sim
