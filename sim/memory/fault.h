// A fault in a kernel, as the simulator reports it.
#pragma once

#include <string>

namespace crossref::sim {

enum class FaultKind {
  shared_race,
  global_race,
  divergent_barrier,
  unset_shared,
  out_of_bounds,
  misaligned,
  warp_mask,
  illegal_launch,
  endless_loop,
};

struct SourceLine {
  std::string file;
  int line{};  ///< 0 if unknown.

  bool operator==(const SourceLine&) const = default;
};

struct Fault {
  FaultKind kind{};
  SourceLine where;
  SourceLine other;     ///< For a race the earlier access, for a barrier the other barrier.
  std::string message;  ///< The first line gives the kind and place; the others, the blocks and threads.
};

}  // namespace crossref::sim
