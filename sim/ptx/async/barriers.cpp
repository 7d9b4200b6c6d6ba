#include "sim/ptx/async/barriers.h"

#include <algorithm>

#include "sim/ptx/async/mbarriers.h"
#include "sim/ptx/async/products.h"

namespace crossref::sim::ptx {
namespace {

const Instruction& barrier_before(const Machine& machine, const Path& path) {
  return machine.program.code[path.next - 1];
}
Barrier barrier_kind(const Instruction& instruction) { return static_cast<Barrier>(instruction.mode); }
bool is_named(const Instruction& instruction) { return barrier_kind(instruction) < Barrier::cluster; }
u32 block_threads(const Block& block) { return block.warps.size() * warp_lanes; }

[[noreturn]] void halt_divergent(Machine& machine, const Position& one, const Position& other) {
  machine.halt(Ending::stopped,
               {.kind = FaultKind::divergent_barrier,
                .title = "divergent barrier",
                .site = one.instruction,
                .other_site = other.instruction,
                .detail = machine.who(one.thread) +
                          (one.instruction->b == 0 ? " waits for the whole block" : " waits at a barrier"),
                .other_detail = machine.who(other.thread) + " waits at another barrier, or by another path"});
}

/// Halts the launch unless the two threads wait at what counts as one barrier.
void require_same_barrier(Machine& machine, const Position& one, const Position& other) {
  const auto is_anywhere = [](const Position& at) {
    return barrier_kind(*at.instruction) == Barrier::anywhere || at.instruction->b != 0;
  };
  if (one.instruction != other.instruction && !is_anywhere(one) && !is_anywhere(other) &&
      !machine.contents.same_source(*one.instruction->statement, *other.instruction->statement))
    halt_divergent(machine, one, other);
}

void go_on(Warp& warp) {
  for (const Path& path : warp.at_barrier) warp.make_ready(path);
  warp.at_barrier.clear();
}

/// Gives the results of bar.red.
void count_votes(const Machine& machine, u32 warps) {
  const auto each_path = [&](auto visit) {
    each_lane(warps, [&](int number) {
      const Warp& warp = machine.block->warps[number];
      for (const Path& path : warp.at_barrier) {
        if (const Instruction& barrier = barrier_before(machine, path); barrier.d != 0)
          visit(warp, barrier, path.lanes);
      }
    });
  };
  u32 arrived = 0, votes = 0;
  each_path([&](const Warp& warp, const Instruction& barrier, Mask lanes) {
    arrived += std::popcount(lanes);
    votes += std::popcount(lanes & mask_operations().to_mask(warp.values<u32>(barrier.c)));
  });
  each_path([&](const Warp& warp, const Instruction& barrier, Mask lanes) {
    const Barrier reduction = barrier_kind(barrier);
    const u32 result = reduction == Barrier::count
                           ? votes
                           : static_cast<u32>(reduction == Barrier::all ? votes == arrived : votes != 0);
    each_lane(lanes, [&](int lane) { warp.values<u32>(barrier.d)[lane] = result; });
  });
}

void release_barrier(Machine& machine, NamedBarrier& barrier) {
  Block& block = *machine.block;
  Ordering& order = machine.checker.order;
  const auto each_warp = [&](auto visit) {
    each_lane(barrier.waiting, [&](int number) { visit(block.warps[number]); });
  };
  if (barrier.threads == block_threads(block) &&
      std::cmp_equal(barrier.arrivals, std::popcount(barrier.waiting))) {
    order.barrier();
  } else {
    each_warp([&](const Warp& warp) { order.send(barrier.signal, warp.number, warp.present); });
    each_warp([&](const Warp& warp) { order.receive(barrier.signal, warp.number, warp.present); });
    ++machine.flag_changes;
  }
  count_votes(machine, barrier.waiting);
  each_warp([](Warp& warp) {
    warp.has_arrived = false;
    go_on(warp);
  });
  barrier = {};
}

/// All of the warp's live lanes are at the barrier.
void arrive_at_named(Machine& machine, Warp& warp) {
  Block& block = *machine.block;
  const auto position = [&](const Path& path) {
    return machine.position(warp, std::countr_zero(path.lanes), barrier_before(machine, path));
  };
  const auto operand = [&](u32 from, const Position& at) {
    return warp.values<u32>(from)[at.thread % warp_lanes];
  };
  const Position first = position(warp.at_barrier.front());
  const u32 number = operand(first.instruction->a, first),
            threads = first.instruction->b == 0 ? block_threads(block) : operand(first.instruction->b, first);
  for (const Path& path : warp.at_barrier) {
    const Position other = position(path);
    if (operand(other.instruction->a, other) != number) halt_divergent(machine, first, other);
    require_same_barrier(machine, first, other);
  }
  const auto halt_wrong = [&](const std::string& why, const Position& other = {},
                              const std::string& what_else = "") {
    machine.halt(Ending::stopped,
                 {.kind = FaultKind::divergent_barrier,
                  .title = "wrong barrier",
                  .site = first.instruction,
                  .other_site = other.instruction,
                  .detail = machine.who(first.thread) + " uses barrier " + std::to_string(number) + " for " +
                            std::to_string(threads) + " threads" + why,
                  .other_detail = what_else});
  };
  if (number >= named_barriers) halt_wrong(", but a block's barriers are numbered from 0 to 15");
  if (threads == 0 || threads % warp_lanes != 0) halt_wrong(", which is no multiple of 32");
  NamedBarrier& barrier = block.state.barriers[number];
  if (barrier.arrivals++ == 0) {
    barrier.threads = threads;
    barrier.first = first;
  }
  if (barrier.threads != threads)
    halt_wrong("", barrier.first,
               machine.who(barrier.first.thread) + " has arrived at it with a count of " +
                   std::to_string(barrier.threads));
  require_same_barrier(machine, barrier.first, first);
  const bool waits = barrier_kind(*first.instruction) != Barrier::arrive;
  if (waits) {
    barrier.waiting |= 1U << warp.number;
    warp.has_arrived = true;
  } else {
    ++machine.flag_changes;
    machine.checker.order.send(barrier.signal, warp.number, warp.present);
    go_on(warp);
  }
  if (barrier.arrivals * warp_lanes == threads) release_barrier(machine, barrier);
}

bool is_cluster_complete(const Cluster& cluster) {
  return cluster.state.has_arrivals && std::ranges::all_of(cluster.blocks, [](const Block& block) {
           return std::ranges::all_of(
               block.warps, [](const Warp& warp) { return (warp.live & ~warp.state.cluster_arrived) == 0; });
         });
}

void complete_cluster_phase(Machine& machine) {
  ClusterState& state = machine.cluster->state;
  state.completed = state.gathered;
  state.has_arrivals = false;
  ++state.phase;
  ++machine.flag_changes;
  for (Block& block : machine.cluster->blocks) {
    for (Warp& warp : block.warps) warp.state.cluster_arrived = 0;
  }
}

bool pass_cluster_wait(Machine& machine, Warp& warp, Mask lanes) {
  WarpState& state = warp.state;
  if ((lanes & state.cluster_arrived) != 0 || (lanes & ~state.cluster_owing) != 0) return false;
  state.cluster_owing &= ~lanes;
  state.cluster_phase = machine.cluster->state.phase;
  machine.checker.order.receive(machine.cluster->state.completed, warp.number, lanes);
  return true;
}

/// Lets the lanes go on that wait for the cluster or for products, and need not any longer.
bool pass_other_waits(Machine& machine, Warp& warp) {
  return std::erase_if(warp.at_barrier, [&](const Path& path) {
           const Instruction& wait = barrier_before(machine, path);
           const bool passes = !is_named(wait) && (barrier_kind(wait) == Barrier::cluster
                                                       ? pass_cluster_wait(machine, warp, path.lanes)
                                                       : pass_product_wait(machine, warp, wait));
           if (passes) warp.make_ready(path);
           return passes;
         }) != 0;
}

struct Wait {
  Position position;
  std::string what;
  bool is_telling{};  ///< It is more likely than the others to be the cause.
  int other_warps{};  ///< That wait for the same.
};

Wait wait_of(const Machine& machine, const Block& block, const Warp& warp) {
  if (const WarpState::Stall& stall = warp.state.stall; stall.instruction != nullptr) {
    const Mbarrier& mbarrier = *stall.mbarrier;
    return {{block.number, warp.thread(stall.lane), stall.instruction},
            "for " + describe_stall(machine, stall),
            mbarrier.expected_bytes != mbarrier.delivered_bytes || mbarrier.pending != mbarrier.arrivals ||
                stall.is_lapped};
  }
  const int lane = std::countr_zero(warp.at_barrier.front().lanes);
  const Instruction& barrier = barrier_before(machine, warp.at_barrier.front());
  const Position position{block.number, warp.thread(lane), &barrier};
  if (barrier_kind(barrier) == Barrier::products)
    return {position, "for the other warps of its warpgroup to commit their wgmma"};
  if (barrier_kind(barrier) == Barrier::cluster) {
    return {position, (warp.state.cluster_owing >> lane & 1) != 0
                          ? "for the rest of its cluster to arrive at the cluster's barrier"
                          : "at the cluster's barrier, where it has not arrived"};
  }
  const u32 number = warp.values<u32>(barrier.a)[lane];
  if (!warp.has_arrived)
    return {position, "at barrier " + std::to_string(number) + " for the other lanes of its warp"};
  const NamedBarrier& named = block.state.barriers[number];
  return {position, "at barrier " + std::to_string(number) + ", which has " +
                        std::to_string(named.arrivals * warp_lanes) + " of its " +
                        std::to_string(named.threads) + " threads"};
}

}  // namespace

bool reach_barrier(Machine& machine, Warp& warp) {
  if (warp.at_barrier.empty() || warp.has_arrived) return false;
  if (pass_other_waits(machine, warp)) return true;
  Mask there = 0;
  for (const Path& path : warp.at_barrier) there |= is_named(barrier_before(machine, path)) ? path.lanes : 0;
  if (there == warp.live) arrive_at_named(machine, warp);
  return false;
}

void release_waiting(Machine& machine) {
  Block& block = *machine.block;
  // As in PTX, a warp that has exited counts as having arrived, but only at a barrier for the whole block.
  const auto live = std::ranges::count_if(block.warps, [](const Warp& warp) { return warp.live != 0; });
  for (u32 number = 0; std::cmp_less(live, block.warps.size()) && live != 0 && number < named_barriers;
       ++number) {
    NamedBarrier& barrier = block.state.barriers[number];
    if (barrier.threads == block_threads(block) && std::popcount(barrier.waiting) == live)
      release_barrier(machine, barrier);
  }
  if (is_cluster_complete(*machine.cluster)) complete_cluster_phase(machine);
  for (Warp& warp : block.warps) pass_other_waits(machine, warp);
}

void arrive_at_cluster(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  if (const Mask again = lanes & warp.state.cluster_owing; again != 0) {
    machine.halt(
        Ending::stopped,
        {.kind = FaultKind::divergent_barrier,
         .title = "wrong barrier",
         .site = &instruction,
         .detail = machine.who(warp, std::countr_zero(again)) +
                   " arrives at the cluster's barrier again, and has not waited there since it last did"});
  }
  ClusterState& state = machine.cluster->state;
  Ordering& order = machine.checker.order;
  instruction.mode != 0 ? order.send_relaxed(state.gathered, warp.number, lanes)
                        : order.send(state.gathered, warp.number, lanes);
  warp.state.cluster_arrived |= lanes;
  warp.state.cluster_owing |= lanes;
  state.has_arrivals = true;
}

void halt_in_deadlock(Machine& machine) {
  std::vector<Wait> waits;
  for (Block& block : machine.cluster->blocks) {
    machine.block = &block;
    for (const Warp& warp : block.warps) {
      if (warp.state.stall.instruction == nullptr && warp.waiting != 0) halt_at_absent_lane(machine, warp);
      if (warp.live == 0) continue;
      const Wait wait = wait_of(machine, block, warp);
      const auto same = std::ranges::find_if(waits, [&](const Wait& known) {
        return known.position.instruction == wait.position.instruction && known.what == wait.what;
      });
      same == waits.end() ? waits.push_back(wait) : void(++same->other_warps);
    }
  }
  const auto is_for_block = [](const Wait& wait) {
    const Instruction& at = *wait.position.instruction;
    return at.kind == Instruction::Kind::barrier && is_named(at) && at.b == 0;
  };
  if (waits.size() > 1 && std::ranges::all_of(waits, is_for_block))
    halt_divergent(machine, waits[0].position, waits[1].position);
  std::ranges::stable_partition(waits, &Wait::is_telling);
  constexpr std::size_t most_listed = 8;
  waits.resize(std::min(waits.size(), most_listed));
  const auto text = [&](const Wait& wait) {
    const std::string others = wait.other_warps == 0
                                   ? ""
                                   : ", like " + std::to_string(wait.other_warps) +
                                         (wait.other_warps == 1 ? " other warp," : " other warps,");
    return machine.checker.who(wait.position.block, wait.position.thread) + others + " waits " + wait.what;
  };
  Finding finding{.kind = FaultKind::deadlock,
                  .title = "deadlock",
                  .site = waits[0].position.instruction,
                  .detail = text(waits[0])};
  for (std::size_t i = 1; i < waits.size(); ++i) {
    if (i > 1) finding.other_detail += " (" + describe(machine.line_of(finding.other_site)) + ")\n";
    finding.other_detail += text(waits[i]);
    finding.other_site = waits[i].position.instruction;
  }
  machine.halt(Ending::stopped, finding);
}

}  // namespace crossref::sim::ptx
