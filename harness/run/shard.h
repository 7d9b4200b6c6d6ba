// The cases of a unit that belong to this run's shard.
#pragma once

#include <vector>

#include "harness/run/assignment.h"

namespace crossref::harness {

struct ShardCases {
  std::vector<Case> cases;
  std::vector<std::size_t> positions;  ///< The position of each among all cases of the unit.
  int64_t dropped = 0;                 ///< The number of samples that --like cannot express.
  bool has_no_samples = false;         ///< The op has no samples, and this shard is the one to report that.
};

/// Every unit is divided among all shards. That balances them however few ops there are, and without knowing
/// what an op costs on a backend.
ShardCases shard_cases(const Assignment& assignment, std::size_t unit);

}  // namespace crossref::harness
