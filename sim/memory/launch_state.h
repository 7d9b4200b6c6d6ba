// The state of the launch in progress that the memory checks share with the engine that runs the threads.
// Nothing in this folder knows how that engine works.
#pragma once

#include <string>
#include <vector>

#include "sim/memory/fault.h"
#include "sim/memory/ordering.h"
#include "sim/memory/source_lines.h"

namespace crossref::sim {

/// A fault whose source lines have not been looked up yet, since that is slow.
struct Finding {
  FaultKind kind{};
  std::string title;  ///< For example, "race on shared memory".
  CallSite site{};
  CallSite other_site{};
  std::string detail;        ///< What happened at `site`.
  std::string other_detail;  ///< What happened at `other_site`.
};

struct Dim3 {
  unsigned x, y, z;
};

struct Device {
  // The engine sets these.
  Dim3 grid{}, block{};
  int thread{};  ///< The running thread's number in its block.
  /// Leaves the running thread for good, and returns control to the host.
  void (*abandon_thread)(){};

  Ordering order;
  std::vector<Finding> findings;
  bool halted{};         ///< The launch ended early.
  std::string declined;  ///< Why the launch cannot be simulated. Empty if it can.
  bool too_large{};      ///< It was declined only because of its size.

  /// Ends the launch from within a thread. The thread's stack is not unwound, so the caller must hold nothing
  /// that needs a destructor.
  [[noreturn]] void halt();

  /// Whether such a finding would be new, and there is room for it.
  [[nodiscard]] bool wants(FaultKind kind, CallSite site, CallSite other_site) const;

  /// For example, "block (1,0,0) thread (3,0,0)".
  [[nodiscard]] std::string who(std::size_t block_number, int thread_number) const;
  [[nodiscard]] std::string who(int thread_number) const {
    return who(order.block_at(order.now), thread_number);
  }
};

extern Device device __attribute__((visibility("hidden")));

/// The coordinates of element `n` of a grid or block of this size, with x changing fastest. Index is Dim3, or
/// an engine's own type with the same members.
template <class Index>
Index coordinates(std::uint64_t n, const Index& size) {
  return {static_cast<unsigned>(n % size.x), static_cast<unsigned>(n / size.x % size.y),
          static_cast<unsigned>(n / size.x / size.y)};
}

template <class Index>
std::string describe_index(const Index& index) {
  return "(" + std::to_string(index.x) + "," + std::to_string(index.y) + "," + std::to_string(index.z) + ")";
}

}  // namespace crossref::sim
