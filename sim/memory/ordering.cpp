#include "sim/memory/ordering.h"

#include <algorithm>
#include <bit>

namespace crossref::sim {

void Ordering::begin_launch(int threads, int warp_size) {
  threads_ = threads;
  warp_size_ = warp_size;
  launch_start = ++now;
  block_starts_.clear();
  releases_.clear();
  released_at_.clear();
}

void Ordering::begin_block() {
  block_start = ++now;
  block_starts_.push_back(now);
  barrier_ = ++now;
  if (fenced_any_) fenced_.fill({});
  if (acquired_any_) acquired_.fill(0);
  fenced_any_ = acquired_any_ = false;
}

std::size_t Ordering::block_at(Time time) const {
  return std::ranges::upper_bound(block_starts_, time) - block_starts_.begin() - 1;
}

void Ordering::barrier() {
  barrier_ = ++now;
  if (acquired_any_) {
    std::fill_n(acquired_.begin(), threads_,
                *std::max_element(acquired_.begin(), acquired_.begin() + threads_));
  }
  // This covers the pattern in which the writers fence, the block synchronizes, and one thread signals for
  // all.
  const auto fenced_device = [](const Fenced& fenced) { return fenced.whole_device; };
  if (fenced_any_ && std::any_of(fenced_.begin(), fenced_.begin() + threads_, fenced_device)) {
    Time latest = 0;
    for (int t = 0; t < threads_; ++t) latest = std::max(latest, fenced_[t].own);
    std::fill_n(fenced_.begin(), threads_, Fenced{.own = latest, .block = latest, .whole_device = true});
  }
}

void Ordering::meet(int warp, Lanes lanes, bool whole_warp, bool orders_writes) {
  ++now;
  const auto each_lane = [lanes](auto&& visit) {
    for (Lanes rest = lanes; rest != 0; rest &= rest - 1) visit(std::countr_zero(rest));
  };
  Meetings& met = (orders_writes ? writes_met_ : reads_met_)[warp];
  if (whole_warp) {
    met.all = now;
  } else {
    std::array<Time, 64> heard{};
    each_lane([&](int lane) {
      for (int other = 0; other < 64; ++other) heard[other] = std::max(heard[other], met.pairs[lane][other]);
    });
    each_lane([&](int lane) { heard[lane] = now; });
    each_lane([&](int lane) { met.pairs[lane] = heard; });
  }
  // An acquire passes through a shuffle too, since a lane that is told that the flag is set acts only after
  // it was set.
  const int first = warp * warp_size_;
  if (acquired_any_) {
    Time latest = 0;
    each_lane([&](int lane) { latest = std::max(latest, acquired_[first + lane]); });
    each_lane([&](int lane) { acquired_[first + lane] = latest; });
  }
  if (fenced_any_) {
    Fenced joint;
    each_lane([&](int lane) {
      if (fenced_[first + lane].own > joint.own) joint = fenced_[first + lane];
    });
    joint.warp = joint.own;
    each_lane([&](int lane) { fenced_[first + lane] = joint; });
  }
}

void Ordering::fence(int thread, bool whole_device) {
  Fenced& fenced = fenced_[thread];
  fenced = {.own = ++now,
            .warp = writes_met_[thread / warp_size_].all,
            .block = barrier_,
            .whole_device = whole_device || fenced.whole_device};
  fenced_any_ = true;
}

void Ordering::atomic(int thread, std::uintptr_t address, bool reads, bool writes) {
  if (reads && !released_at_.empty()) {
    if (const auto found = released_at_.find(address); found != released_at_.end()) {
      acquired_[thread] = std::max(acquired_[thread], found->second);
      acquired_any_ = true;
    }
  }
  if (writes && fenced_[thread].own != 0) {
    releases_.push_back({.time = ++now, .thread = thread, .fenced = fenced_[thread]});
    released_at_[address] = now;
  }
}

bool Ordering::after_within_warp(const Stamp& access, bool was_write, int thread) const {
  const int warp = thread / warp_size_, lane = thread % warp_size_, other = access.thread % warp_size_;
  const auto heard = [&](const Meetings& met) {
    return access.time < met.all || access.time < met.pairs[lane][other];
  };
  return heard(writes_met_[warp]) || (!was_write && heard(reads_met_[warp])) ||
         (acquired_any_ && acquired(access, thread));
}

// A thread that has seen one release is taken to have seen all earlier ones. That covers chains of flags, at
// the price of missing a wait on the wrong flag.
bool Ordering::acquired(const Stamp& access, int thread) const {
  const std::size_t block = block_at(access.time);
  const bool own_block = block + 1 == block_starts_.size();
  const Time end = std::min(acquired_[thread], own_block ? now : block_starts_[block + 1]);
  auto release = std::ranges::upper_bound(releases_, access.time, {}, &Release::time);
  for (; release != releases_.end() && release->time <= end; ++release) {
    const Fenced& fenced = release->fenced;
    if (!own_block && !fenced.whole_device) continue;
    if (access.time < fenced.block) return true;
    if (access.time < fenced.warp && same_warp(access.thread, release->thread)) return true;
    if (access.time < fenced.own && access.thread == release->thread) return true;
  }
  return false;
}

}  // namespace crossref::sim
