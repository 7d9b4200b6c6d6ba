// The state of the launch in progress, which the scheduler and the memory checker share.
#pragma once

#include <string>
#include <vector>

#include "sim/memory/ordering.h"
#include "sim/memory/source_lines.h"
#include "sim/source/include/crossref_sim/abi.h"
#include "sim/source/simulate.h"

// Kernels know it as constant: it is, for the life of each thread.
extern "C" crossref::sim::abi::Position crossref_sim_position;

namespace crossref::sim {

/// A fault before its lines are looked up, which is slow.
struct Finding {
  FaultKind kind{};
  std::string title;  ///< "race on shared memory"
  CallSite site{};
  CallSite other_site{};
  std::string detail;        ///< What happened at `site`.
  std::string other_detail;  ///< What happened at `other_site`.
};

struct Device {
  bool running{};  ///< A kernel's code is being run, and not the host's.
  int thread{};
  std::uint64_t work{};
  std::uint64_t budget{};
  std::uint64_t attention{};  ///< Past this much work, progress.h wants to hear of each step.
  bool watching{};            ///< It wants to hear of comparisons too.
  std::uintptr_t stacks{};
  std::size_t stacks_size{};

  abi::Kernel kernel{};
  abi::LaunchShape shape{};
  std::vector<Finding> findings;
  bool halted{};         ///< The launch ended early: by a fault, unless one of the next says otherwise.
  std::string declined;  ///< It cannot be simulated.
  bool too_large{};      ///< And that is only for its size.
  std::string trapped;   ///< A device assertion failed.
  CallSite halted_at{};  ///< The assertion, or what cannot be simulated.

  Ordering order;

  /// Whether the address is in a thread's own variables, which a GPU keeps in registers.
  [[nodiscard]] bool is_local(std::uintptr_t address) const { return address - stacks < stacks_size; }

  /// Whether a finding like this would be new, and there is room for it.
  [[nodiscard]] bool wants(FaultKind kind, CallSite site, CallSite other_site) const;

  /// "block (1,0,0) thread (3,0,0)"
  [[nodiscard]] std::string who(std::size_t block, int thread_number) const;
  [[nodiscard]] std::string who(int thread_number) const {
    return who(order.block_at(order.now), thread_number);
  }
};

extern Device device __attribute__((visibility("hidden")));

/// The coordinates of the n-th of `size`, x fastest.
abi::Index coordinates(std::uint64_t n, const abi::Index& size);
std::string describe(const abi::Index& index);

}  // namespace crossref::sim
