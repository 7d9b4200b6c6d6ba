#include "sim/memory/ordering.h"

#include <algorithm>

#include <utility>

namespace crossref::sim {

void Ordering::begin_launch(int threads, int warp_size) {
  threads_ = threads;
  warp_size_ = warp_size;
  launch_start = ++now;
  turns_.clear();
  last_turn_ = last_transaction_ = 0;
  next_slot_ = first_block_slot + most_cluster_blocks;
  warp_slots_.clear();
  mbarrier_slots_.clear();
  transactions_.clear();
  has_fenced_ = false;
  releases_.begin_launch(warp_size);
  held_locks_.clear();
}

void Ordering::begin_block(BlockOrder& block, std::uint32_t number, int rank) {
  block.number_ = number;
  block.rank_ = rank;
  block.barrier_ = now + 1;
  block.start_ = rank == 0 ? now + 1 : block_start;
  if (std::exchange(block.has_clocks_, false)) std::ranges::for_each(block.clocks_, &WarpClocks::clear);
  block.clocks_differ_ = false;
  block.threads_.clear();
  block.unshared_warps_ = 0;
  block.is_unshared_ = false;
  if (!block.released_in_block_.empty()) block.released_in_block_.clear();
  resume_block(block);
}

void Ordering::resume_block(BlockOrder& block) {
  block_ = &block;
  resumed_ = ++now;
  block_start = block.start_;
  barrier_ = block.barrier_;
  turns_.push_back({now, block.start_, block.number_, block.rank_});
}

const Ordering::Turn& Ordering::turn_at(Time time) const {
  if (time >= resumed_) return turns_.back();
  if (time < turns_[last_turn_].time || time >= turns_[last_turn_ + 1].time)
    last_turn_ = std::ranges::upper_bound(turns_, time, {}, &Turn::time) - 1 - turns_.begin();
  return turns_[last_turn_];
}

Ordering::Thread& Ordering::change(int thread) {
  block_->threads_.resize(threads_);
  block_->unshared_warps_ |= 1U << thread / warp_size_;
  block_->is_unshared_ = true;
  return block_->threads_[thread];
}

Release Ordering::unite(Release one, Release other) {
  const auto [earlier, later] = std::minmax(one, other);
  if (earlier == 0 || earlier == later || releases_[later].one == earlier ||
      releases_[later].other == earlier)
    return later;
  return releases_.add({.time = now, .block = block_->number_, .one = one, .other = other});
}

// What one thread has read from a flag holds for those that it meets, since they act only after it was set.
// Fences pass too: writers often fence, the block synchronises, and one thread sets the flag for all.
void Ordering::share(int first_thread, Lanes lanes, int warps) {
  const auto each_thread = [&](auto visit) {
    for (int first = first_thread; first < first_thread + warps * warp_size_; first += warp_size_) {
      each_lane(lanes, [&](int lane) {
        if (first + lane < threads_) visit(block_->threads_[first + lane]);
      });
    }
  };
  for (const auto field : Heard::releases) {
    Release all = 0, last = 0;
    each_thread([&](const Thread& thread) {
      if (thread.*field != last) all = unite(all, last = thread.*field);
    });
    each_thread([&](Thread& thread) { thread.*field = all; });
  }
  Time ticket = 0;
  each_thread([&](const Thread& thread) { ticket = std::max(ticket, thread.ticket); });
  each_thread([&](Thread& thread) { thread.ticket = ticket; });
}

void Ordering::barrier() {
  barrier_ = block_->barrier_ = ++now;
  if (std::exchange(block_->clocks_differ_, false)) share_clocks();
  if (!std::exchange(block_->is_unshared_, false)) return;
  share(0, ~Lanes{0} >> (64 - warp_size_), (threads_ - 1) / warp_size_ + 1);
  block_->unshared_warps_ = 0;
}

void Ordering::meet(int warp, Lanes lanes, bool whole_warp, bool orders_writes) {
  ++now;
  BlockOrder::Meetings& met = (orders_writes ? block_->writes_met_ : block_->reads_met_)[warp];
  if (whole_warp) {
    met.all = now;
  } else {
    if (!met.pairs) met.pairs = std::make_unique<decltype(met.pairs)::element_type>();
    auto& pairs = *met.pairs;
    std::array<Time, 64> heard{};
    each_lane(lanes, [&](int lane) {
      for (int other = 0; other < 64; ++other) heard[other] = std::max(heard[other], pairs[lane][other]);
    });
    each_lane(lanes, [&](int lane) { heard[lane] = now; });
    each_lane(lanes, [&](int lane) { pairs[lane] = heard; });
  }
  if (block_->clocks_differ_) block_->clocks_[warp].share(lanes);
  if ((block_->unshared_warps_ >> warp & 1) == 0) return;
  share(warp * warp_size_, lanes, 1);
  if (whole_warp) block_->unshared_warps_ &= ~(1U << warp);
}

// A meeting of some lanes is taken for one of the whole warp, which keeps a node small.
Release Ordering::release(int thread, Release acquired, Release also) {
  const int lane = thread % warp_size_;
  has_fenced_ = true;
  return releases_.add(
      {.time = ++now,
       .block = block_->number_,
       .one = acquired,
       .other = also,
       .thread = thread,
       .barrier = barrier_,
       .warp_writes = block_->writes_met_[thread / warp_size_].last(lane),
       .warp_reads = block_->reads_met_[thread / warp_size_].last(lane),
       .snapshot = releases_.keep(block_->clocks_[thread / warp_size_].snapshot(lane), block_start)});
}

void Ordering::acquire(Thread& self, Scope scope) {
  ++now;
  self.acquired = unite(self.acquired, std::exchange(self.seen_in_block, 0));
  if (self.lock.block_fence == 0) self.lock.block_fence = now;
  if (scope != Scope::device) return;
  self.acquired = unite(self.acquired, std::exchange(self.seen_in_device, 0));
  if (self.lock.device_fence == 0) self.lock.device_fence = now;
}

void Ordering::fence(int thread, Scope scope, Order order) {
  Thread& self = change(thread);
  if (order.acquires) acquire(self, scope);
  if (!order.releases) return;
  self.fenced_for_block = release(thread, self.acquired, 0);
  if (scope == Scope::device) self.fenced_for_device = self.fenced_for_block;
}

void Ordering::follow_lock(int thread, const StrongAccess& access) {
  if (access.before == access.after) return;
  const bool unlocks = !block_->threads_.empty() && block_->threads_[thread].lock.address == access.address &&
                       block_->threads_[thread].lock.free_value == access.after;
  if (unlocks) {
    held_locks_[{access.address, block_->number_, thread}] = std::exchange(block_->threads_[thread].lock, {});
  } else if (access.swaps) {
    block_->threads_.resize(threads_);
    block_->threads_[thread].lock = {.address = access.address, .free_value = access.before, .taken = ++now};
  }
}

Release Ordering::synchronise(int thread, const StrongAccess& access, Release released) {
  const bool is_device_wide = access.scope == Scope::device;
  auto& in_block = block_->released_in_block_;
  if (access.writes) follow_lock(thread, access);
  // These are Triton's atomics, of which a launch may have millions, so each takes only one node.
  if (is_device_wide && access.order.acquires && access.order.releases && in_block.empty()) {
    Thread& self = change(thread);
    acquire(self, access.scope);
    return self.acquired = self.fenced_for_block = self.fenced_for_device =
               release(thread, self.acquired, released);
  }
  if (access.order.releases) fence(thread, access.scope, {.releases = true});
  const auto found = in_block.find(access.address);
  const Release released_in_block = found == in_block.end() ? 0 : found->second;
  if (access.reads && (released != 0 || released_in_block != 0)) {
    Thread& self = change(thread);
    if (self.ticket == 0 && access.before != access.after && !access.swaps && !access.exchanges)
      self.ticket = ++now;
    self.seen_in_block = unite(self.seen_in_block, released_in_block);
    if (released != 0 && releases_[released].block == block_->number_) {
      self.seen_in_block = unite(self.seen_in_block, released);
    } else if (is_device_wide) {
      self.seen_in_device = unite(self.seen_in_device, released);
    }
  }
  if (access.order.acquires) fence(thread, access.scope, {.acquires = true});
  if (!access.writes) return released;

  // An update passes on what earlier writes released, and a store replaces it.
  const Thread self = block_->threads_.empty() ? Thread{} : block_->threads_[thread];
  const Release for_device = is_device_wide ? self.fenced_for_device : 0;
  if (self.fenced_for_block != for_device || released_in_block != 0)
    in_block[access.address] = unite(access.reads ? released_in_block : 0, self.fenced_for_block);
  return unite(access.reads ? released : 0, for_device);
}

bool Ordering::after_in_block(const Stamp& access, int thread) const {
  if (access.time < barrier_ || access.thread == thread) return true;
  if ((access.thread ^ thread) >= warp_size_) return false;
  const int warp = thread / warp_size_, lane = thread % warp_size_, other = access.thread % warp_size_;
  const auto heard = [&](const BlockOrder::Meetings& met) {
    return access.time < met.all || (met.pairs && access.time < (*met.pairs)[lane][other]);
  };
  return heard(block_->writes_met_[warp]) || (!access.writes && heard(block_->reads_met_[warp]));
}

// Either of two threads may take a lock first. So an access between taking the lock and the next fence races
// with the other holder's, even though the order in which they ran here hides that.
bool Ordering::escapes_lock(const Stamp& access, std::uint32_t block, const Thread& self) const {
  const auto found = held_locks_.find({self.lock.address, block, int{access.thread}});
  if (found == held_locks_.end()) return false;
  const BlockOrder::Lock& lock = found->second;
  return access.time >= lock.taken &&
         access.time < (block == block_->number_ ? lock.block_fence : lock.device_fence);
}

bool Ordering::knows(const Event& event, const Stamp& access, int thread, bool trusts_flags) {
  const Clocks* clocks = clocks_of(thread);
  if (clocks != nullptr && event.cluster == block_start && event.is_in(*clocks)) return true;
  if (block_->threads_.empty()) return false;
  const Thread& self = block_->threads_[thread];
  if (escapes_lock(access, event.block, self)) return false;
  return releases_.covers(self.acquired, event) ||
         (trusts_flags &&
          (releases_.covers(self.seen_in_block, event) || releases_.covers(self.seen_in_device, event)));
}

bool Ordering::after(const Stamp& access, int thread, bool trusts_flags) {
  if (access.time < launch_start ||
      (access.channel() == Channel::none && is_own_block(access.time) && after_in_block(access, thread)))
    return true;
  if (block_->threads_.empty() && !block_->has_clocks_) return false;
  Event event = event_of(access);
  if (access.channel() != Channel::transaction) return knows(event, access, thread, trusts_flags);
  return std::ranges::any_of(transactions_at(access.time), [&](const Transaction& transaction) {
    event.slots[0] = transaction.mbarrier;
    return knows(event, access, thread, trusts_flags);
  });
}

}  // namespace crossref::sim
