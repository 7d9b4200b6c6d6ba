// The state of the launch in progress that belongs to this engine, which runs kernels compiled for the CPU.
#pragma once

#include <string>

#include "sim/memory/memory_check.h"
#include "sim/source/include/crossref_sim/abi.h"

// Kernels declare this as constant, since it does not change as seen from any one thread.
extern "C" crossref::sim::abi::Position crossref_sim_position;

namespace crossref::sim {

struct Device : MemoryChecker {
  BlockOrder running_block;
  int thread{};  ///< The running thread's number in its block.
  /// Leaves the running thread for good, and returns control to the host.
  void (*abandon_thread)(){};

  bool halted{};         ///< The launch ended early.
  std::string declined;  ///< Why the launch cannot be simulated. Empty if it can.
  bool too_large{};      ///< It was declined only because of its size.

  /// Ends the launch from within a thread. The thread's stack is not unwound, so the caller must hold nothing
  /// that needs a destructor.
  [[noreturn]] void halt();
};

extern Device device __attribute__((visibility("hidden")));

struct Engine {
  bool running{};  ///< A kernel's code is running, and not the host's.
  std::uint64_t work{};
  std::uint64_t budget{};
  std::uint64_t attention{};  ///< Beyond this much work, each step is reported to progress.h.
  bool watching{};            ///< Comparisons are reported to progress.h as well.
  Site* last_poll{};          ///< The running thread's last access, if that was a strong read.
  std::uintptr_t stacks{};
  std::size_t stacks_size{};

  abi::Kernel kernel{};
  abi::LaunchShape shape{};
  std::string trapped;   ///< The message of a device assertion that failed.
  CallSite halted_at{};  ///< The place of that assertion, or of a call that cannot be simulated.

  /// Call it at each comparison that a kernel makes. One that follows a strong read shows that the read
  /// steers.
  void note_comparison() const {
    if (last_poll != nullptr) last_poll->steers = true;
  }

  /// Whether the address is in a thread's own variables, which a GPU keeps in registers.
  [[nodiscard]] bool is_local(std::uintptr_t address) const { return address - stacks < stacks_size; }
};

extern Engine engine __attribute__((visibility("hidden")));

}  // namespace crossref::sim
