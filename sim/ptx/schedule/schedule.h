// Tells a Machine which clusters of the grid to run. Without clusters, each block is one.
#pragma once

#include <cstdint>
#include <optional>

#include "sim/memory/access.h"

namespace crossref::sim::ptx {

/// Each function may throw Halt.
class Schedule {
 public:
  struct Start {
    std::uint64_t cluster{};
    /// Its registers and local memory must not keep what an earlier block left there. So the results do not
    /// depend on the host thread that runs it, even if it reads those.
    bool is_fresh{};
  };

  virtual ~Schedule() = default;

  /// Nothing if no more are to start. `waiting` clusters have been set aside, and the others have ended.
  virtual std::optional<Start> next(std::uint64_t waiting) = 0;
  /// Call it whenever each warp of a block that has not ended has had a turn.
  virtual void after_round() = 0;
  /// Call it before an atomic or volatile access to global memory.
  virtual void before_strong_access(const Site& site) = 0;
};

}  // namespace crossref::sim::ptx
