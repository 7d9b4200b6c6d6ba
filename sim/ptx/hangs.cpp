#include "sim/ptx/hangs.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace crossref::sim::ptx {

bool HangWatch::is_hung(const Machine& machine) {
  const Program& program = machine.program;
  if (std::exchange(changes_, machine.changes) != machine.changes) {
    seen_ = 0;
    return false;
  }
  Dataflow::Registers deciding = program.dataflow.guards;
  std::size_t stores = 0;
  for (std::size_t site = 0; site < program.dataflow.accesses.size(); ++site) {
    const Dataflow::Access& access = program.dataflow.accesses[site];
    if (!access.writes || machine.checker.sites[site].region == &machine.nowhere) continue;
    ++stores;
    deciding.insert(deciding.end(), access.operands.begin(), access.operands.end());
  }
  if (stores != stores_ || watched_.empty()) {
    const std::set<u32> inputs = program.dataflow.with_inputs(deciding, true);
    watched_.clear();
    for (const auto& [number, function] : program.functions) {
      // The dataflow does not follow calls.
      std::ranges::copy_if(function.registers, std::back_inserter(watched_), [&](Register held) {
        return program.functions.size() > 1 || inputs.contains(held.offset);
      });
    }
    stores_ = stores;
  }

  u64 state = 0;
  const auto mix = [&](u64 value) { state = std::rotl(state ^ value, 29) * 0x9e3779b97f4a7c15U; };
  const auto mix_bytes = [&](const std::byte* bytes, std::size_t size) {
    mix(std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes), size}));
  };
  mix_bytes(machine.block->memory.data(), machine.block->memory.size());
  for (const Warp& warp : machine.block->warps) {
    mix(warp.live);
    if (warp.live == 0) continue;
    for (const Path& path : warp.ready) mix(u64{path.next} << 32 | path.lanes);
    for (const Register held : watched_)
      mix_bytes(warp.registers + held.offset, warp_lanes * (held.is_wide ? 8 : 4));
  }
  if (seen_ != 0 && state == kept_) return true;
  if (std::has_single_bit(++seen_)) kept_ = state;
  return false;
}

}  // namespace crossref::sim::ptx
