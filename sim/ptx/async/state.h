// What the engine keeps about barriers and asynchronous instructions while a launch runs.
#pragma once

#include <bitset>
#include <map>

#include "sim/memory/region.h"
#include "sim/ptx/program.h"

namespace crossref::sim::ptx {

inline constexpr int warpgroup_warps = 4;
inline constexpr u32 named_barriers = 16;

/// A thread at an instruction.
struct Position {
  u32 block{};
  int thread{};
  const Instruction* instruction{};
};

struct NamedBarrier {
  u32 threads{};   ///< That it waits for.
  u32 arrivals{};  ///< In warps.
  u32 waiting{};   ///< The warps that have arrived and wait, as a mask.
  Signal signal;   ///< From the warps that did not wait.
  Position first;
};

/// A copy ends as soon as it is issued, and so does a phase that needs nothing more. The checker knows which
/// threads have waited for it.
struct Mbarrier {
  Slot slot{};
  const Region* region{};
  std::byte* place{};
  u64 contents{};  ///< What its 8 bytes hold, unless something has overwritten them.
  Stamp initialized{};
  u32 cluster_phase{};  ///< That of the cluster's barrier at that time.
  std::bitset<std::size_t{most_cluster_blocks} * most_warps>
      users;  ///< The warps that are known to come after that.

  u32 phase{}, arrivals{}, pending{};
  i64 expected_bytes{}, delivered_bytes{};     ///< In this phase.
  Time completed_at{}, completed_before_at{};  ///< The ends of the last two phases.
  bool was_completed_by_copy{};
  Signal gathered, completed;
  Position last_expectation, invalidation;
};

/// The groups that a warp's lanes have committed and not yet waited for.
struct Commit {
  Time time{};
  Mask lanes{};
};

/// The wgmma that last used a register.
struct RegisterUse {
  Time time{};
  bool is_written{};
  const Instruction* product{};
  bool is_only_holder{};  ///< It is an accumulator that the wgmma names, and no move has copied it.
  /// In place of a product, the instruction that has computed it after a wait, with no wgmma.fence since that
  /// wait.
  const Instruction* unfenced_write{};
};

struct WarpState {
  std::vector<Commit> copies, bulk_copies;

  Time product_fence{};  ///< The last one.
  bool has_waited_since_fence{};
  u32 products_committed{}, products_awaited{};  ///< In groups.
  std::vector<Time> product_commits;             ///< Of the groups in flight.
  Time products_finished{}, last_product{};
  std::vector<RegisterUse> uses;  ///< By the registers' offsets, in units of one register of 32 bits.

  /// The lanes that have arrived at the cluster's barrier in this phase, and those that have yet to wait for
  /// it.
  Mask cluster_arrived{}, cluster_owing{};
  u32 cluster_phase{};  ///< The phases that it has waited for.

  /// Its last wait for an mbarrier in this round, if that failed.
  struct Stall {
    const Instruction* instruction{};
    int lane{};
    const Mbarrier* mbarrier{};
    bool is_lapped{};  ///< It has not seen the end of either of the last two phases.
  } stall;
};

/// Lanes that have run a griddepcontrol.
struct Passage {
  Time time{};
  int warp{};
  Mask lanes{};
};

/// A block's waits for the earlier kernels, or its triggers of the next.
struct Milestone {
  std::vector<Passage> passages;
  std::array<Mask, most_warps> behind{};  ///< The lanes that are known to come after one of them.
};

struct BlockState {
  Milestone waits, triggers;
  std::array<NamedBarrier, named_barriers> barriers;
  /// For each warpgroup, what its warps knew when they committed each group of products.
  std::array<std::map<u32, Signal>, most_warps / warpgroup_warps> product_groups;
  std::map<u32, Mbarrier> mbarriers;  ///< By their addresses.
  /// The last access to its shared memory by each warp of another block, by that block and warp.
  std::map<std::pair<u32, int>, Stamp> visitors;
  const Instruction* last_exit{};
  bool has_init_fence{};  ///< A thread has run fence.mbarrier_init.

  /// The barriers of a block that has ended hold only the arrivals that nobody waited for.
  void clear() {
    for (NamedBarrier& barrier : barriers) {
      if (barrier.arrivals != 0) barrier = {};
    }
    for (auto& groups : product_groups) groups.clear();
    mbarriers.clear();
    visitors.clear();
    has_init_fence = false;
    if (!waits.passages.empty()) waits = {};
    if (!triggers.passages.empty()) triggers = {};
  }
};

struct ClusterState {
  u32 phase{};
  bool has_arrivals{};
  Signal gathered, completed;
};

}  // namespace crossref::sim::ptx
