// The cases of a unit that fall to this run.
#pragma once

#include <vector>

#include "harness/run/worker.h"

namespace crossref::harness {

struct Share {
  std::vector<Case> cases;
  std::vector<std::size_t> positions;  ///< Of each among all cases of the unit.
  int64_t dropped = 0;                 ///< The samples that --like cannot express.
  bool has_no_samples = false;         ///< The op has none, and it is for this shard to say so.
};

/// Each unit is dealt out among the shards, so they are balanced without knowing what an op costs on a
/// backend, and however few ops there are.
Share share_of(const Assignment& assignment, std::size_t unit);

}  // namespace crossref::harness
