// Runs the clusters that the schedule gives, and the warps of each cluster's blocks in turn. Without
// clusters, each block is one.
//
// A cluster runs to its end before the next one starts, unless it polls global memory and changes nothing.
// Then it is set aside while others run, up to as many as the device could hold.
#include <algorithm>
#include <limits>
#include <utility>

#include "sim/ptx/async/barriers.h"
#include "sim/ptx/async/clusters.h"
#include "sim/ptx/blocks.h"
#include "sim/ptx/hangs.h"

namespace crossref::sim::ptx {
namespace {

constexpr int idle_rounds_before_waiting = 8;
/// A cluster is watched for a hang once it has run so many instructions.
constexpr u64 work_before_watching = 1 << 18;
/// A wait that reads the clock never repeats its state, so it is taken for a deadlock after so many failures.
constexpr int most_stalled_rounds = 1 << 15;

struct Resident {
  Cluster* cluster{};
  HangWatch watch;
  std::optional<u64> hung_at;  ///< The count of changes at which it was found to be in a cycle.
};

class Grid {
 public:
  explicit Grid(Machine& machine)
      : machine_(machine), program_(machine.program), launch_(machine.launch), maker_(machine) {}

  void run() {
    const u64 count = launch_.grid.count() / launch_.cluster.count(), most_resident = resident_clusters();
    std::deque<Resident> waiting;
    for (u64 started = 0;;) {
      Resident resident;
      const bool has_room = waiting.empty() || waiting.size() < most_resident;
      if (const auto start = has_room ? machine_.schedule->next(waiting.size()) : std::nullopt) {
        require_clock(program_.code[0]);
        resident.cluster = &maker_.start(*start);
        ++started;
      } else if (waiting.empty()) {
        return;
      } else {
        const auto next = std::ranges::find_if(
            waiting, [&](const Resident& each) { return each.hung_at != machine_.changes; });
        if (next == waiting.end())
          halt_hung(*waiting.front().cluster, started < count
                                                  ? "waits for a block that cannot start until it ends"
                                                  : "waits for a value that no thread writes");
        resident = *next;
        waiting.erase(next);
      }
      run_cluster(resident) ? maker_.recycle(*resident.cluster) : waiting.push_back(resident);
    }
  }

 private:
  [[nodiscard]] u64 resident_clusters() const {
    const Architecture& card = machine_.contents.architecture;
    const std::size_t shared =
        launch_.kernel->static_shared_bytes + launch_.dynamic_shared + reserved_shared_bytes;
    const u64 blocks =
        std::min<u64>({card.most_resident_blocks, card.most_resident_threads / launch_.block.count(),
                       (card.most_shared_bytes + reserved_shared_bytes) / shared});
    return card.multiprocessors * std::max<u64>(blocks, 1) / launch_.cluster.count();
  }

  [[noreturn]] void halt_too_large(const Instruction& at,
                                   const char* why = "it is past the simulator's work budget") const {
    machine_.halt(Ending::too_large, at, why);
  }

  void require_clock(const Instruction& at) const {
    if (machine_.checker.order.now > std::numeric_limits<Time>::max() / 8 * 7)
      halt_too_large(at, "it synchronises more often than the simulator can count");
  }

  /// Gives each warp of the block a turn.
  void run_round(Block& block) {
    if (machine_.enter(block)) machine_.checker.order.resume_block(block.order);
    for (Warp& warp : block.warps) {
      warp.state.stall = {};
      do run_warp(machine_, warp);
      while (reach_barrier(machine_, warp));
    }
    release_waiting(machine_);
    block.has_ended = true;
    for (Warp& warp : block.warps) {
      for (const Path& path : warp.parked) warp.make_ready(path);
      warp.parked.clear();
      block.has_ended &= warp.live == 0;
    }
    if (block.has_ended) leave_cluster(machine_);
  }

  /// Returns true when the cluster has ended, and false when it waits for another.
  bool run_cluster(Resident& resident) {
    Cluster& cluster = *(machine_.cluster = resident.cluster);
    const u64 first_watch = machine_.work + work_before_watching;
    u64 changes = machine_.changes;
    machine_.is_watching = false;
    for (int idle_rounds = 0, stalled_rounds = 0;;) {
      machine_.has_polled_global = false;
      const u64 flag_changes = machine_.flag_changes;
      for (Block& block : cluster.blocks) {
        if (!block.has_ended) run_round(block);
      }
      if (std::ranges::all_of(cluster.blocks, &Block::has_ended)) return true;
      machine_.schedule->after_round();
      if (std::exchange(changes, machine_.changes) != machine_.changes) idle_rounds = stalled_rounds = 0;
      const Position position = whereabouts(cluster);
      const bool is_stalled =
          !position.is_free && flag_changes == machine_.flag_changes && !machine_.has_polled_global;
      stalled_rounds = is_stalled ? stalled_rounds + 1 : 0;
      if (is_stalled && (position.instruction == nullptr || stalled_rounds > most_stalled_rounds))
        halt_in_deadlock(machine_);
      if (position.instruction == nullptr) continue;

      const bool waits = machine_.has_polled_global && ++idle_rounds > idle_rounds_before_waiting;
      if (machine_.work > machine_.budget) halt_too_large(*position.instruction);
      if (!waits && machine_.work < first_watch) continue;

      require_clock(*position.instruction);

      machine_.is_watching = true;
      const bool is_hung = resident.watch.is_hung(machine_);
      if (is_hung && is_stalled) halt_in_deadlock(machine_);
      if (is_hung && idle_rounds == 0)
        halt_hung(cluster, "keeps looping, and its exit condition comes no closer");
      if (is_hung) resident.hung_at = machine_.changes;
      if (waits || is_hung) return false;
    }
  }

  struct Position : ptx::Position {
    bool is_free{};  ///< Its warp does not wait for an mbarrier.
  };

  /// A thread that is ready to run, if there is one, and the loop that it is in.
  [[nodiscard]] Position whereabouts(const Cluster& cluster) const {
    Position found;
    for (const Block& block : cluster.blocks) {
      for (const Warp& warp : block.warps) {
        if (warp.ready.empty()) continue;
        found = {{block.number, warp.thread(std::countr_zero(warp.ready.back().lanes)),
                  warp.last_turn != nullptr ? warp.last_turn : &program_.code[warp.ready.back().next]},
                 warp.state.stall.instruction == nullptr};
        if (found.is_free) return found;
      }
    }
    return found;
  }

  [[noreturn]] void halt_hung(const Cluster& cluster, const std::string& what) {
    const Position position = whereabouts(cluster);
    machine_.halt(Ending::stopped,
                  {.kind = FaultKind::endless_loop,
                   .title = "endless loop",
                   .site = position.instruction,
                   .detail = machine_.checker.who(position.block, position.thread) + " " + what});
  }

  Machine& machine_;
  const Program& program_;
  const Launch& launch_;
  ClusterMaker maker_;
};

}  // namespace

void run_grid(Machine& machine) { Grid(machine).run(); }

}  // namespace crossref::sim::ptx
