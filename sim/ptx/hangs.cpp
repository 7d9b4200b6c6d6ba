#include "sim/ptx/hangs.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace crossref::sim::ptx {

void HangWatch::choose_registers(const Machine& machine) {
  const Program& program = machine.program;
  Dataflow::Registers deciding = program.dataflow.guards;
  for (std::size_t site = 0; site < program.dataflow.accesses.size(); ++site) {
    const Dataflow::Access& access = program.dataflow.accesses[site];
    const bool has_run = machine.checker.sites[site].region != &machine.nowhere;
    if (access.writes && has_run)
      deciding.insert(deciding.end(), access.operands.begin(), access.operands.end());
  }
  const std::set<u32> inputs = program.dataflow.with_inputs(deciding, true);
  watched_.clear();
  for (const auto& [number, function] : program.functions) {
    // The dataflow does not follow calls.
    std::ranges::copy_if(function.registers, std::back_inserter(watched_), [&](Register held) {
      return program.functions.size() > 1 || inputs.contains(held.offset);
    });
  }
}

u64 HangWatch::state(const Cluster& cluster, bool is_whole) const {
  u64 hash = 0;
  const auto mix = [&](u64 value) { hash = std::rotl(hash ^ value, 29) * 0x9e3779b97f4a7c15U; };
  for (const Block& block : cluster.blocks) {
    if (is_whole)
      mix(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(block.memory.data()), block.memory.size()}));
    for (const Warp& warp : block.warps) {
      const bool waits = warp.ready.empty() || warp.state.stall.instruction != nullptr;
      if (warp.live == 0 || (waits && !is_whole)) continue;
      for (const Path& path : warp.ready) mix(u64{path.next} << 32 | path.lanes);
      for (const Path& path : warp.at_barrier) mix(path.next);
      each_lane(is_whole ? warp.live : warp.live & (0 - warp.live), [&](int lane) {
        for (const Register held : watched_)
          mix(held.is_wide ? warp.values<u64>(held.offset)[lane]
                           : warp.values<u32>(held.offset)[lane] & (held.is_short ? 0xffffU : ~0U));
      });
      if (!is_whole) return hash;
    }
  }
  return hash;
}

bool HangWatch::is_hung(const Machine& machine) {
  // Starting to watch is expensive, and most blocks write global memory before long.
  constexpr u64 first_round = 16;
  if (std::exchange(changes_, machine.changes) != machine.changes) rounds_ = 0;
  if (++rounds_ < first_round) return false;
  const Cluster& cluster = *machine.cluster;
  if (rounds_ > first_round && state(cluster, false) == kept_part_ && state(cluster, true) == kept_whole_)
    return true;
  if (std::has_single_bit(rounds_)) {
    choose_registers(machine);
    kept_part_ = state(cluster, false);
    kept_whole_ = state(cluster, true);
  }
  return false;
}

}  // namespace crossref::sim::ptx
