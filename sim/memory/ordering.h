// Which earlier accesses a thread is sure to see: the causality order of PTX's memory model.
//
// One block runs at a time, and a clock ticks at every synchronisation. So the time of an access tells its
// block, and whether it came before a barrier. The clock never restarts, which makes all that is left of
// earlier launches read as "long ago" without being cleared.
//
// Beyond program order and barriers, fences and flags form a graph (releases.h), and the synchronisation of
// pipelined kernels has vector clocks (clocks.h). Each passes on what a thread knows from the other.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>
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

inline constexpr int most_warps = max_threads / 32, most_cluster_blocks = 16;

/// What a thread has learnt from fences and flags.
struct Heard {
  Release acquired{};
  Release seen_in_block{}, seen_in_device{};  ///< Read from flags, and acquired by the next fence.
  Release fenced_for_block{}, fenced_for_device{};
  /// When it first counted on a flag, as the blocks of a reduction do to find the last one.
  Time ticket{};

  static constexpr std::array releases{&Heard::acquired, &Heard::seen_in_block, &Heard::seen_in_device,
                                       &Heard::fenced_for_block, &Heard::fenced_for_device};
  bool operator==(const Heard&) const = default;
};

/// What the threads that arrive at a named barrier, an mbarrier or a cluster's barrier pass to those that
/// wait there.
struct Signal {
  Clocks clocks;
  Heard heard;
};

/// The accesses of Channel::transaction that were made at `time` end with a phase of this mbarrier.
struct Transaction {
  Time time{};
  Slot mbarrier{};
  std::uint32_t phase{};
  bool is_surplus{};  ///< Earlier copies had already delivered all the bytes that were expected.
};

/// How the threads of one block are ordered. An engine keeps one for each block that is under way.
class BlockOrder {
  friend class Ordering;

  struct Meetings {
    Time all{};
    /// The time at which each lane last synchronised with each other lane, if only some have met.
    std::unique_ptr<std::array<std::array<Time, 64>, 64>> pairs;

    [[nodiscard]] Time last(int lane) const { return std::max(all, pairs ? (*pairs)[lane][lane] : 0); }
  };

  /// A lock that a thread has taken with a compare-and-swap, and the first fences that it ran after that.
  struct Lock {
    std::uintptr_t address{};
    std::uint64_t free_value{};
    Time taken{}, block_fence{}, device_fence{};
  };

  struct Thread : Heard {
    Lock lock;
  };

  std::uint32_t number_{};
  int rank_{};    ///< In its cluster.
  Time start_{};  ///< Of its cluster.
  Time barrier_{};
  std::array<Meetings, most_warps> writes_met_, reads_met_;
  std::vector<Thread> threads_;     ///< Empty until a thread uses a fence or a flag.
  std::uint32_t unshared_warps_{};  ///< Those in which one lane may know more than the others.
  bool is_unshared_{};              ///< The same for the block's threads.
  std::unordered_map<std::uintptr_t, Release> released_in_block_;
  std::array<WarpClocks, most_warps> clocks_;
  bool has_clocks_{}, clocks_differ_{};
};

class Ordering {
 public:
  Time now = 1;
  Time launch_start = 1;
  Time block_start = 1;  ///< Of the running block's cluster.

  void begin_launch(int threads, int warp_size);
  /// The blocks of a cluster begin one after the other, by their ranks.
  void begin_block(BlockOrder& block, std::uint32_t number, int rank = 0);
  /// Goes on with a block that was set aside.
  void resume_block(BlockOrder& block);
  /// The number of the block that ran at `time`.
  [[nodiscard]] std::uint32_t block_at(Time time) const { return turn_at(time).block; }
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

  /// The lanes add all that they have done and know to the signal.
  void send(Signal& signal, int warp, Lanes lanes);
  /// They add only which phases of mbarriers they know to be complete.
  void send_phases(Signal& signal, int warp, Lanes lanes);
  /// They add that, and what their fences have released.
  void send_relaxed(Signal& signal, int warp, Lanes lanes);
  void receive(const Signal& signal, int warp, Lanes lanes);

  /// The lanes have waited for their asynchronous accesses from before `until`.
  void finish(int warp, Lanes lanes, Channel channel, Time until);
  /// Whoever receives the signal has waited for the accesses that the lanes have started so far.
  void finish_with(Signal& signal, int warp, Lanes lanes, Channel channel) {
    raise(signal.clocks, warp, lanes, channel, ++now);
  }
  /// `place` is any number that is the same for that mbarrier in every cluster.
  Slot mbarrier_slot(std::uint64_t place);
  /// The transaction's time must be the present.
  void begin_transaction(const Transaction& transaction) { transactions_.push_back(transaction); }
  /// Several mbarriers count a copy that is sent to several blocks.
  [[nodiscard]] std::span<const Transaction> transactions_at(Time time) const;
  /// Whether the thread comes after the phase of an mbarrier that ended at `time`.
  [[nodiscard]] bool is_after_phase(Slot mbarrier, Time time, int thread);

  void fence_proxy(int warp, Lanes lanes);
  /// Whether a fence.proxy.async lies between a write of this cluster and what the thread does now.
  [[nodiscard]] bool is_before_proxy_fence(const Stamp& write, int thread);

  /// Whether what `thread` does now comes after the access. With `trusts_flags`, it need only have read a
  /// flag, and need not have run a fence since.
  [[nodiscard]] bool after(const Stamp& access, int thread, bool trusts_flags);

  /// Whether the thread, or one that it has met, has run a fence that releases to the whole device.
  [[nodiscard]] bool has_fenced_for_device(int thread) const {
    return !block_->threads_.empty() && block_->threads_[thread].fenced_for_device != 0;
  }

  /// The clocks that the threads `first + lane` of one warp share, or else null.
  [[nodiscard]] const Clocks* common_clocks(int first, Lanes lanes) const {
    return block_->has_clocks_ ? block_->clocks_[first / 32].common(lanes << first % 32) : nullptr;
  }
  /// Whether a thread of the running block that has these clocks comes after the access, by them alone.
  [[nodiscard, gnu::always_inline]] bool is_finished_in(const Clocks& clocks, Stamp access) const {
    return clocks[warp_slot_of(access)].until > access.time || search(clocks, access);
  }
  /// Says the same for cp.async more cheaply: the copies of each warp from `since` and before its `until`.
  struct FinishedCopies {
    Time since{};
    std::array<Time, most_warps> until{};
  };
  [[nodiscard]] FinishedCopies copies_finished_in(const Clocks& clocks) const;
  /// Whether these clocks alone show what is_before_proxy_fence() asks.
  [[nodiscard]] bool is_fenced_in(const Clocks& clocks, Stamp write) const {
    return clocks[warp_slot_of(write)].fenced > write.time ||
           event_of(write).is_in(clocks, &Clocks::Entry::fenced);
  }

  /// When the thread, or one that it has met, drew a ticket. 0 if none has.
  [[nodiscard]] Time ticket_of(int thread) const {
    return block_->threads_.empty() ? 0 : block_->threads_[thread].ticket;
  }

  /// Whether the thread is ordered after the access by program order or by a barrier. It may miss an access
  /// from before the block was set aside.
  [[nodiscard]] bool plainly_after(const Stamp& access, int thread) const {
    return access.time >= resumed_ && access.channel() == Channel::none &&
           (access.time < barrier_ || access.thread == thread);
  }

  /// Whether all threads of the running block have met since the access began.
  [[nodiscard]] bool is_before_barrier(const Stamp& access) const { return access.time < barrier_; }

  /// Whether the access is one of the thread's own warp. It may miss what plainly_after() may.
  [[nodiscard]] bool in_own_warp(const Stamp& access, int thread) const {
    return access.time >= resumed_ && (access.thread ^ thread) < warp_size_;
  }

 private:
  using Thread = BlockOrder::Thread;

  /// A block has begun or been resumed.
  struct Turn {
    Time time{}, cluster{};
    std::uint32_t block{};
    int rank{};
  };

  /// For each Channel but `transaction`, a slot for the whole warp and the first of those for single lanes.
  struct WarpSlots {
    std::array<Slot, static_cast<int>(Channel::transaction)> whole{}, first_lane{};
    Slot reads{};
  };
  static constexpr Slot first_block_slot = 1;

  [[nodiscard]] const Turn& turn_at(Time time) const;
  [[nodiscard]] Event event_of(const Stamp& access) const;
  [[nodiscard]] bool knows(const Event& event, const Stamp& access, int thread, bool trusts_flags);

  /// The slot of the access's whole warp, or 0 if that cannot be told at a glance.
  [[nodiscard, gnu::always_inline]] Slot warp_slot_of(Stamp access) const {
    const std::size_t index = block_->rank_ * most_warps + access.thread / 32;
    return access.time >= resumed_ && access.channel() != Channel::transaction && index < warp_slots_.size()
               ? warp_slots_[index].whole[access.channel_number]
               : 0;
  }
  [[nodiscard]] bool search(const Clocks& clocks, Stamp access) const;

  [[nodiscard]] Lanes lanes_of(int warp) const;
  [[nodiscard]] const Clocks* clocks_of(int thread) const {
    return block_->has_clocks_ ? block_->clocks_[thread / 32].of(thread % 32) : nullptr;
  }
  Slot new_slots(int count);
  WarpSlots& slots_of(int rank, int warp);
  void raise(Clocks& clocks, int warp, Lanes lanes, Channel channel, Time until);
  void add_own_accesses(Clocks& clocks, int warp, Lanes lanes);
  WarpClocks& change_clocks(int warp);
  void share_clocks();
  void pass_on(Heard& to, const Heard& from);
  /// It leaves out a lane that has heard nothing, or the same as the lane before it.
  void each_heard(int warp, Lanes lanes, const std::function<void(const Heard&)>& visit) const;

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
  std::vector<Turn> turns_;
  mutable std::size_t last_turn_{}, last_transaction_{};  ///< Where the last searches ended.

  Time proxy_fence_{};  ///< The last one.
  Slot next_slot_{};
  std::vector<WarpSlots> warp_slots_;  ///< By rank and warp.
  std::map<std::uint64_t, Slot> mbarrier_slots_;
  std::vector<Transaction> transactions_;

  bool has_fenced_{};
  Releases releases_;
  /// The last time that each thread held each lock, by address, block and thread.
  std::map<std::tuple<std::uintptr_t, std::uint32_t, int>, BlockOrder::Lock> held_locks_;
};

}  // namespace crossref::sim
