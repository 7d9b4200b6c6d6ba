#include "sim/ptx/async/clusters.h"

namespace crossref::sim::ptx {
namespace {

Finding early_exit(const Machine& machine, const Block& owner, u32 block, int thread, CallSite site) {
  return {.kind = FaultKind::async,
          .title = "use of the shared memory of a block that may have exited",
          .site = site,
          .other_site = owner.state.last_exit,
          .detail =
              machine.checker.who(block, thread) + " uses the shared memory of another block of its cluster",
          .other_detail = "block " + machine.launch.grid.at(owner.number).describe() +
                          " owns it, and exits with no cluster barrier or mbarrier that waits for that use"};
}

}  // namespace

void visit_block(Machine& machine, const Touch& touch, bool writes) {
  Block& owner = *static_cast<Area&>(touch.region).owner;
  const int thread = touch.thread;
  const Site& instruction = machine.checker.sites[touch.site];
  if (owner.has_ended)
    machine.halt(Ending::stopped,
                 early_exit(machine, owner, machine.block->number, thread, instruction.address));
  if (machine.cluster->state.phase == 0 && machine.launch.grid_workspace == 0) {
    machine.halt(Ending::stopped, {.kind = FaultKind::async,
                                   .title = "use of the shared memory of a block that may not have started",
                                   .site = instruction.address,
                                   .detail = machine.who(thread) + " uses the shared memory of block " +
                                             machine.launch.grid.at(owner.number).describe() +
                                             " before the cluster's first barrier"});
  }
  owner.state.visitors[{machine.block->number, thread / warp_lanes}] =
      touch.stamp(machine.checker.order.now, writes);
}

void leave_cluster(Machine& machine) {
  Block& block = *machine.block;
  if (block.state.visitors.empty()) return;
  MemoryChecker& checker = machine.checker;
  // The block lasts as long as any of its threads, so it is enough that one of them has waited.
  checker.order.barrier();
  for (const auto& [from, visit] : block.state.visitors) {
    const CallSite site = checker.sites[visit.site].address;
    // A thread's own arrival at an mbarrier is synchronous, so a barrier will do as well as a wait for the
    // phase.
    Stamp as_issued = visit;
    as_issued.channel_number = static_cast<std::uint16_t>(checker.sites[visit.site].channel);
    if (!checker.order.after(visit, 0, true) && !checker.order.after(as_issued, 0, true) &&
        checker.wants(FaultKind::async, site, block.state.last_exit))
      checker.findings.push_back(early_exit(machine, block, from.first, visit.thread, site));
  }
}

}  // namespace crossref::sim::ptx
