// Gives the blocks of a cluster their registers and memory, and fills in what a thread knows when it starts.
#pragma once

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

class ClusterMaker {
 public:
  explicit ClusterMaker(Machine& machine);

  /// Clusters are numbered as blocks are, with x changing fastest.
  Cluster& start(Schedule::Start start);
  /// A later cluster takes the memory of one that has ended.
  void recycle(Cluster& cluster) { spare_.push_back(&cluster); }

 private:
  Cluster& new_cluster();
  void give_memory(Block& block) const;
  void wipe(Block& block) const;
  void start_block(Block& block) const;
  [[nodiscard]] u64 value_of(const Preset& preset, const Block& block, const Warp& warp, int lane) const;
  void fill(const Preset& preset, const Block& block, const Warp& warp) const;

  Machine& machine_;
  const Program& program_;
  const Launch& launch_;
  Dim3 clusters_;
  std::vector<Cluster*> spare_;
  std::vector<Preset> block_presets_;  ///< Those that differ between clusters.
};

}  // namespace crossref::sim::ptx
