// Which earlier accesses a thread is sure to see: the causality order of PTX's memory model.
//
// One block runs at a time, and a clock ticks at every synchronisation. So the time of an access tells its
// block, and whether it came before a barrier. The clock never restarts, which makes all that is left of
// earlier launches read as "long ago" without being cleared.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sim/memory/launch_limits.h"
#include "sim/memory/releases.h"

namespace crossref::sim {

template <class Visit>
void each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// The memory order of an atomic access or of a fence.
struct Order {
  bool acquires{}, releases{};
};

/// A strong access, once its values are known.
struct StrongAccess {
  std::uintptr_t address{};
  Scope scope{};
  Order order;
  bool reads{}, writes{};
  bool swaps{}, exchanges{};  ///< It is a compare-and-swap, or an exchange.
  std::uint64_t before{}, after{};
};

/// How the threads of one block are ordered. An engine keeps one for each block that is under way.
class BlockOrder {
  friend class Ordering;

  struct Meetings {
    Time all{};
    /// The time at which each lane last synchronised with each other lane, if only some have met.
    std::unique_ptr<std::array<std::array<Time, 64>, 64>> pairs;
  };

  /// A lock that a thread has taken with a compare-and-swap, and the first fences that it ran after that.
  struct Lock {
    std::uintptr_t address{};
    std::uint64_t free_value{};
    Time taken{}, block_fence{}, device_fence{};
  };

  struct Thread {
    Release acquired{};
    Release seen_in_block{}, seen_in_device{};  ///< Read from flags, and acquired by the next fence.
    Release fenced_for_block{}, fenced_for_device{};
    Time
        ticket{};  ///< When it first counted on a flag, as the blocks of a reduction do to find the last one.
    Lock lock;
  };

  std::uint32_t number_{};
  Time start_{};
  Time barrier_{};
  std::array<Meetings, max_threads / 32> writes_met_, reads_met_;
  std::vector<Thread> threads_;     ///< Empty until a thread uses a fence or a flag.
  std::uint32_t unshared_warps_{};  ///< Those in which one lane may know more than the others.
  bool is_unshared_{};              ///< The same for the block's threads.
  std::unordered_map<std::uintptr_t, Release> released_in_block_;
};

class Ordering {
 public:
  Time now = 1;
  Time launch_start = 1;
  Time block_start = 1;  ///< Of the running block.

  void begin_launch(int threads, int warp_size);
  void begin_block(BlockOrder& block, std::uint32_t number);
  /// Goes on with a block that was set aside.
  void resume_block(BlockOrder& block);
  /// The number of the block that ran at `time`.
  [[nodiscard]] std::uint32_t block_at(Time time) const;
  [[nodiscard]] bool is_own_block(Time time) const {
    return time >= resumed_ || (time >= block_start && block_at(time) == block_->number_);
  }

  void barrier();
  /// __syncwarp orders memory. A shuffle or vote only finishes the reads before it.
  void meet(int warp, Lanes lanes, bool whole_warp, bool orders_writes);
  /// Orders all that a warp has done before its next instruction, for code whose lanes never diverge.
  void step_together(int warp) { block_->writes_met_[warp].all = ++now; }

  void fence(int thread, Scope scope, Order order);
  /// `released` is what the writes to the address have released to the whole device. It returns the same for
  /// the time after this access.
  [[nodiscard]] Release synchronise(int thread, const StrongAccess& access, Release released);
  /// Whether synchronise() can have any effect for such an access.
  [[nodiscard]] bool can_synchronise(const StrongAccess& access) const {
    return has_fenced_ || access.order.releases || access.swaps;
  }

  /// Whether what `thread` does now comes after the access. With `trusts_flags`, it need only have read a
  /// flag, and need not have run a fence since.
  [[nodiscard]] bool after(const Stamp& access, int thread, bool trusts_flags);

  /// When the thread, or one that it has met, drew a ticket. 0 if none has.
  [[nodiscard]] Time ticket_of(int thread) const {
    return block_->threads_.empty() ? 0 : block_->threads_[thread].ticket;
  }

  /// Whether the thread is ordered after the access by program order or by a barrier. It may miss an access
  /// from before the block was set aside.
  [[nodiscard]] bool plainly_after(const Stamp& access, int thread) const {
    return access.time >= resumed_ && (access.time < barrier_ || access.thread == thread);
  }

  /// Whether the access is one of the thread's own warp. It may miss what plainly_after() may.
  [[nodiscard]] bool in_own_warp(const Stamp& access, int thread) const {
    return access.time >= resumed_ && (access.thread ^ thread) < warp_size_;
  }

 private:
  using Thread = BlockOrder::Thread;

  Thread& change(int thread);
  Release unite(Release one, Release other);
  Release release(int thread, Release acquired, Release also);
  void share(int first_thread, Lanes lanes, int warps);
  void acquire(Thread& self, Scope scope);
  void follow_lock(int thread, const StrongAccess& access);
  [[nodiscard]] bool after_in_block(const Stamp& access, int thread) const;
  [[nodiscard]] bool escapes_lock(const Stamp& access, std::uint32_t block, const Thread& self) const;

  int threads_{}, warp_size_{};
  BlockOrder* block_{};
  Time resumed_{}, barrier_{};
  std::vector<std::pair<Time, std::uint32_t>> turns_;  ///< When each block began or was resumed.

  bool has_fenced_{};
  Releases releases_;
  /// The last time that each thread held each lock, by address, block and thread.
  std::map<std::tuple<std::uintptr_t, std::uint32_t, int>, BlockOrder::Lock> held_locks_;
};

}  // namespace crossref::sim
