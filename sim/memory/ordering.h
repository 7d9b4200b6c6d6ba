// Which earlier accesses a thread is sure to see: CUDA's happens-before relation.
//
// Blocks run one after another, and a clock ticks whenever a thread starts to run. So the time of an access
// tells its block, and whether it came before a barrier. The clock never restarts, which makes all that is
// left of earlier launches read as "long ago" without being cleared.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace crossref::sim {

using Time = std::uint32_t;
using Lanes = std::uint64_t;

inline constexpr int max_threads = 1024;

/// Who made an access, and when.
struct Stamp {
  Time time;
  std::uint16_t thread;
  std::uint16_t site;
};

class Ordering {
 public:
  Time now = 1;
  Time launch_start = 1;
  Time block_start = 1;

  void begin_launch(int threads, int warp_size);
  void begin_block();
  /// The number of the block that ran at `time`.
  [[nodiscard]] std::size_t block_at(Time time) const;

  void barrier();
  /// __syncwarp orders memory. A shuffle or vote only finishes the reads before it.
  void meet(int warp, Lanes lanes, bool whole_warp, bool orders_writes);

  /// A fence and then an atomic write publish what came before; an atomic read of that address acquires it.
  void fence(int thread, bool whole_device);
  void atomic(int thread, std::uintptr_t address, bool reads, bool writes);

  /// Whether what `thread` does now comes after the access.
  [[nodiscard]] bool after(const Stamp& access, bool was_write, int thread) const {
    if (plainly_after(access, thread) || access.time < launch_start) return true;
    if (access.time < block_start || !same_warp(access.thread, thread)) {
      return acquired_any_ && acquired(access, thread);
    }
    return after_within_warp(access, was_write, thread);
  }

  /// Whether the thread is ordered after the access by program order or by a barrier.
  [[nodiscard]] bool plainly_after(const Stamp& access, int thread) const {
    return access.time >= block_start && (access.time < barrier_ || access.thread == thread);
  }

  [[nodiscard]] bool same_warp(int a, int b) const { return (a ^ b) < warp_size_; }

 private:
  /// The time at which each lane last synchronized with each other lane.
  struct Meetings {
    Time all{};
    std::array<std::array<Time, 64>, 64> pairs{};
  };

  /// What a thread had seen at its last fence.
  struct Fenced {
    Time own{}, warp{}, block{};
    bool whole_device{};
  };

  struct Release {
    Time time{};
    int thread{};
    Fenced fenced;
  };

  [[nodiscard]] bool after_within_warp(const Stamp& access, bool was_write, int thread) const;
  [[nodiscard]] bool acquired(const Stamp& access, int thread) const;

  int threads_{}, warp_size_{};
  Time barrier_{};
  std::vector<Time> block_starts_;
  std::array<Meetings, max_threads / 32> writes_met_{}, reads_met_{};

  bool fenced_any_{}, acquired_any_{};
  std::array<Fenced, max_threads> fenced_{};
  std::array<Time, max_threads> acquired_{};  ///< The latest release that each thread has seen.
  std::vector<Release> releases_;
  std::unordered_map<std::uintptr_t, Time> released_at_;
};

}  // namespace crossref::sim
