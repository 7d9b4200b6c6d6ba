// The rules for launching blocks in clusters, which sm_90 has.
#pragma once

#include <string>

#include "sim/memory/launch_limits.h"

namespace crossref::sim::device {

/// What a kernel and its function's attributes say of its clusters.
struct ClusterRules {
  Dim3 required{};         ///< Or zeros.
  unsigned most_blocks{};  ///< From `.maxclusterrank`, or 0.
  bool must_be_set{}, may_be_large{};

  /// The cluster of a launch that gives this one, which is zeros if it gives none.
  [[nodiscard]] Dim3 cluster_for(Dim3 given) const;
  [[nodiscard]] unsigned largest() const;
  /// Empty if the launch is legal.
  [[nodiscard]] std::string why_illegal(Dim3 grid, Dim3 given) const;
};

/// How many clusters the device holds at once, if a multiprocessor holds `resident` blocks.
int resident_clusters(unsigned cluster_blocks, int resident);

}  // namespace crossref::sim::device
