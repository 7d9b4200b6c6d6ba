// The state of the launch in progress that belongs to this engine, which runs kernels compiled for the CPU.
#pragma once

#include <string>

#include "sim/memory/launch_state.h"
#include "sim/source/include/crossref_sim/abi.h"

// Kernels declare this as constant, since it does not change as seen from any one thread.
extern "C" crossref::sim::abi::Position crossref_sim_position;

namespace crossref::sim {

struct Engine {
  bool running{};  ///< A kernel's code is running, and not the host's.
  std::uint64_t work{};
  std::uint64_t budget{};
  std::uint64_t attention{};  ///< Beyond this much work, each step is reported to progress.h.
  bool watching{};            ///< Comparisons are reported to progress.h as well.
  std::uintptr_t stacks{};
  std::size_t stacks_size{};

  abi::Kernel kernel{};
  abi::LaunchShape shape{};
  std::string trapped;   ///< The message of a device assertion that failed.
  CallSite halted_at{};  ///< The place of that assertion, or of a call that cannot be simulated.

  /// Whether the address is in a thread's own variables, which a GPU keeps in registers.
  [[nodiscard]] bool is_local(std::uintptr_t address) const { return address - stacks < stacks_size; }
};

extern Engine engine __attribute__((visibility("hidden")));

}  // namespace crossref::sim
