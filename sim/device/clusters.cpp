#include "sim/device/clusters.h"

#include <algorithm>

namespace crossref::sim::device {
namespace {

constexpr unsigned portable_cluster_blocks = 8, most_cluster_blocks = 16;

bool is_given(Dim3 cluster) { return (cluster.x | cluster.y | cluster.z) != 0; }

}  // namespace

Dim3 ClusterRules::cluster_for(Dim3 given) const {
  return is_given(given) ? given : is_given(required) ? required : Dim3{1, 1, 1};
}

unsigned ClusterRules::largest() const {
  return std::min(may_be_large ? most_cluster_blocks : portable_cluster_blocks,
                  most_blocks != 0 ? most_blocks : most_cluster_blocks);
}

std::string ClusterRules::why_illegal(Dim3 grid, Dim3 given) const {
  if (must_be_set && !is_given(given) && !is_given(required))
    return "it was compiled for clusters, so the launch must give their size";
  const Dim3 cluster = cluster_for(given);
  const std::string its = "its cluster " + cluster.describe();
  if (is_given(required) && (cluster.x != required.x || cluster.y != required.y || cluster.z != required.z))
    return its + " must be " + required.describe() + ", as the kernel requires";
  if (std::min({cluster.x, cluster.y, cluster.z}) == 0) return its + " may have no size of 0";
  if (std::max({cluster.x, cluster.y, cluster.z}) > largest() || cluster.count() > largest()) {
    return its + " may have " + std::to_string(largest()) + " blocks" +
           (largest() == most_blocks ? " by its __launch_bounds__"
            : may_be_large           ? ""
                                     : ", or 16 with cudaFuncAttributeNonPortableClusterSizeAllowed");
  }
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0)
    return its + " must divide the grid";
  return "";
}

int resident_clusters(unsigned cluster_blocks, int resident) {
  // A cluster lies within one group of multiprocessors. Cards differ in how their 132 are divided.
  int clusters = 0;
  for (const int group : {16, 16, 16, 16, 16, 16, 18, 18})
    clusters += group * resident / static_cast<int>(cluster_blocks);
  return clusters;
}

}  // namespace crossref::sim::device
