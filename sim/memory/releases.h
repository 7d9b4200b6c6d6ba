// What threads pass to each other through fences and flags, as a graph.
//
// A node stands for a set of accesses: those that one thread was sure to come after when it ran a fence, and
// those of two earlier nodes. So a release, an acquire or a union costs one node, however much it covers. The
// graph is searched only when two accesses conflict and no barrier lies between them.
#pragma once

#include <array>
#include <cstdint>
#include <queue>
#include <unordered_map>
#include <vector>

#include "sim/memory/clocks.h"

namespace crossref::sim {

/// The number of a node. 0 is the empty set.
using Release = std::uint32_t;

class Releases {
 public:
  struct Node {
    Time time{};
    std::uint32_t block{};
    Release one{}, other{};
    /// It covers the accesses of this thread before `time`. -1 for a node that is only a union.
    int thread = -1;
    /// It also covers the accesses of the block, and the writes and reads of the warp, before these times.
    Time barrier{}, warp_writes{}, warp_reads{};
    std::uint32_t snapshot{};  ///< It also covers what these clocks do, if this is not 0.
  };

  void begin_launch(int warp_size);
  /// Throws std::bad_alloc past a limit.
  Release add(const Node& node);
  [[nodiscard]] const Node& operator[](Release release) const { return nodes_[release]; }

  /// Keeps the clocks of a thread of that cluster, and returns the number for Node::snapshot.
  std::uint32_t keep(std::shared_ptr<const Clocks> clocks, Time cluster);

  [[nodiscard]] bool covers(Release release, const Event& event);

 private:
  /// A walk from one node towards earlier ones, which goes only as far as the questions have needed.
  struct Search {
    Release root{};
    std::priority_queue<Release> frontier;
    /// For each block, warp and thread that it has met, the time up to which its accesses are covered.
    std::unordered_map<std::uint64_t, Time> covered;
    std::unordered_map<Time, Clocks> clocks;  ///< By their clusters.
    std::uint32_t last_snapshot{};
  };

  struct Snapshot {
    std::shared_ptr<const Clocks> clocks;
    Time cluster{};
  };

  Search& search_from(Release root);
  void take_next(Search& search) const;

  int warp_size_{};
  std::vector<Node> nodes_;
  std::vector<Snapshot> snapshots_;
  std::array<Search, 4> searches_;
  std::size_t oldest_search_{};
};

}  // namespace crossref::sim
