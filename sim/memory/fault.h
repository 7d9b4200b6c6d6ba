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
  unset_global,
  use_after_free,
  stream_race,  ///< Two streams, or a stream and the host, use the same memory and nothing orders them.
  wrong_side,   ///< The host touches device memory, or a kernel touches that of another device.
  async,        ///< An asynchronous copy or product, or an mbarrier, is misused.
  deadlock,
};

/// The word that a printed fault begins with, such as "race" or "out of bounds".
constexpr const char* kind_name(FaultKind kind) {
  constexpr const char* names[] = {"race",          "race",       "barrier",        "unset",
                                   "out of bounds", "misaligned", "warp mask",      "launch",
                                   "endless loop",  "unset",      "use after free", "stream",
                                   "wrong device",  "async",      "deadlock"};
  return names[static_cast<int>(kind)];
}

struct SourceLine {
  std::string file;
  int line{};  ///< 0 if unknown.

  bool operator==(const SourceLine&) const = default;
};

/// "softmax.cu:12"
std::string describe(const SourceLine& line);

struct Fault {
  FaultKind kind{};
  SourceLine where;
  SourceLine other;     ///< For a race the earlier access, for a barrier the other barrier.
  std::string message;  ///< The first line gives the kind and place; the others, the blocks and threads.
};

}  // namespace crossref::sim
