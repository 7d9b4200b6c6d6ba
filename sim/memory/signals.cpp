// The part of Ordering that works on vector clocks: signals, asynchronous accesses and proxy fences.
#include <algorithm>

#include "sim/memory/ordering.h"

namespace crossref::sim {

Lanes Ordering::lanes_of(int warp) const {
  return ~Lanes{0} >> (64 - std::min(warp_size_, threads_ - warp * warp_size_));
}

Slot Ordering::new_slots(int count) { return std::exchange(next_slot_, next_slot_ + count); }

Slot Ordering::mbarrier_slot(std::uint64_t place) {
  const auto [entry, is_new] = mbarrier_slots_.try_emplace(place);
  if (is_new) entry->second = new_slots(1);
  return entry->second;
}

Ordering::WarpSlots& Ordering::slots_of(int rank, int warp) {
  const std::size_t index = rank * most_warps + warp;
  if (index >= warp_slots_.size()) warp_slots_.resize(index + 1);
  return warp_slots_[index];
}

void Ordering::raise(Clocks& clocks, int warp, Lanes lanes, Channel channel, Time until) {
  WarpSlots& slots = slots_of(block_->rank_, warp);
  const bool is_whole = lanes == lanes_of(warp);
  Slot& first = (is_whole ? slots.whole : slots.first_lane)[static_cast<int>(channel)];
  if (first == 0) first = new_slots(is_whole ? 1 : warp_size_);
  each_lane(is_whole ? 1 : lanes, [&](int lane) { clocks.raise(first + lane, until); });
}

// As in release(), a meeting of some lanes is taken for one of the whole warp.
void Ordering::add_own_accesses(Clocks& clocks, int warp, Lanes lanes) {
  raise(clocks, warp, lanes, Channel::none, ++now);
  clocks.raise(first_block_slot + block_->rank_, barrier_);
  if (lanes == lanes_of(warp)) return;
  Time writes = 0, reads = 0;
  each_lane(lanes, [&](int lane) {
    writes = std::max(writes, block_->writes_met_[warp].last(lane));
    reads = std::max(reads, block_->reads_met_[warp].last(lane));
  });
  raise(clocks, warp, lanes_of(warp), Channel::none, writes);
  Slot& slot = slots_of(block_->rank_, warp).reads;
  if (slot == 0) slot = new_slots(1);
  clocks.raise(slot, reads);
}

WarpClocks& Ordering::change_clocks(int warp) {
  block_->has_clocks_ = block_->clocks_differ_ = true;
  return block_->clocks_[warp];
}

void Ordering::share_clocks() {
  const int warps = (threads_ - 1) / warp_size_ + 1;
  const auto sum = std::make_shared<Clocks>();
  for (int warp = 0; warp < warps; ++warp) block_->clocks_[warp].add_to(*sum, ~Lanes{0});
  for (int warp = 0; warp < warps; ++warp) block_->clocks_[warp].assign(lanes_of(warp), sum);
}

void Ordering::pass_on(Heard& to, const Heard& from) {
  for (const auto field : Heard::releases) to.*field = unite(to.*field, from.*field);
  to.ticket = std::max(to.ticket, from.ticket);
}

void Ordering::each_heard(int warp, Lanes lanes, const std::function<void(const Heard&)>& visit) const {
  Heard last;
  each_lane(block_->threads_.empty() ? 0 : lanes, [&](int lane) {
    const Heard& heard = block_->threads_[warp * warp_size_ + lane];
    if (heard != last) visit(last = heard);
  });
}

void Ordering::send(Signal& signal, int warp, Lanes lanes) {
  block_->clocks_[warp].add_to(signal.clocks, lanes);
  add_own_accesses(signal.clocks, warp, lanes);
  each_heard(warp, lanes, [&](const Heard& heard) { pass_on(signal.heard, heard); });
}

void Ordering::send_phases(Signal& signal, int warp, Lanes lanes) {
  Clocks known;
  block_->clocks_[warp].add_to(known, lanes);
  for (const auto& [place, slot] : mbarrier_slots_) signal.clocks.raise(slot, known[slot].until);
}

void Ordering::send_relaxed(Signal& signal, int warp, Lanes lanes) {
  send_phases(signal, warp, lanes);
  each_heard(warp, lanes,
             [&](const Heard& heard) { pass_on(signal.heard, {.acquired = heard.fenced_for_block}); });
}

void Ordering::receive(const Signal& signal, int warp, Lanes lanes) {
  ++now;
  change_clocks(warp).update(lanes, [&](Clocks& clocks) { clocks.merge(signal.clocks); });
  Heard before, after = signal.heard;
  each_lane(signal.heard == Heard{} ? 0 : lanes, [&](int lane) {
    Heard& heard = change(warp * warp_size_ + lane);
    if (heard != before) pass_on(after = before = heard, signal.heard);
    heard = after;
  });
}

void Ordering::finish(int warp, Lanes lanes, Channel channel, Time until) {
  ++now;
  change_clocks(warp).update(lanes, [&](Clocks& clocks) { raise(clocks, warp, lanes, channel, until); });
}

void Ordering::fence_proxy(int warp, Lanes lanes) {
  change_clocks(warp).update(lanes, [&](Clocks& clocks) {
    add_own_accesses(clocks, warp, lanes);
    clocks.fence_proxy();
  });
  proxy_fence_ = now;
}

bool Ordering::is_after_phase(Slot mbarrier, Time time, int thread) {
  return time == 0 ||
         knows({.time = time - 1, .cluster = block_start, .slots = {mbarrier}}, {}, thread, true);
}

std::span<const Transaction> Ordering::transactions_at(Time time) const {
  const auto is_at = [&](std::size_t index) {
    return index < transactions_.size() && transactions_[index].time == time;
  };
  if (!is_at(last_transaction_))
    last_transaction_ =
        std::ranges::lower_bound(transactions_, time, {}, &Transaction::time) - transactions_.begin();
  std::size_t count = 0;
  while (is_at(last_transaction_ + count)) ++count;
  return std::span(transactions_).subspan(last_transaction_, count);
}

Event Ordering::event_of(const Stamp& access) const {
  const Turn& turn = turn_at(access.time);
  const bool is_plain = access.channel() == Channel::none;
  Event event{access.time, turn.block, turn.cluster, is_plain ? int{access.thread} : -1, access.writes != 0};
  if (is_plain) event.slots[0] = first_block_slot + turn.rank;
  const std::size_t index = turn.rank * most_warps + access.thread / warp_size_;
  if (index >= warp_slots_.size() || access.channel() == Channel::transaction) return event;
  const WarpSlots& slots = warp_slots_[index];
  event.slots[1] = slots.whole[access.channel_number];
  if (const Slot first = slots.first_lane[access.channel_number])
    event.slots[2] = first + access.thread % warp_size_;
  if (is_plain && !access.writes) event.slots[3] = slots.reads;
  return event;
}

Ordering::FinishedCopies Ordering::copies_finished_in(const Clocks& clocks) const {
  FinishedCopies copies{.since = resumed_};
  const std::size_t first = block_->rank_ * most_warps;
  for (std::size_t warp = 0; warp < most_warps && first + warp < warp_slots_.size(); ++warp)
    copies.until[warp] = clocks[warp_slots_[first + warp].whole[static_cast<int>(Channel::copy)]].until;
  return copies;
}

bool Ordering::search(const Clocks& clocks, Stamp access) const {
  if (access.time < block_start) return false;
  const Event event = event_of(access);
  if (event.cluster != block_start) return false;
  if (access.channel() != Channel::transaction) return event.is_in(clocks);
  return std::ranges::any_of(transactions_at(access.time), [&](const Transaction& transaction) {
    return clocks[transaction.mbarrier].until > access.time;
  });
}

bool Ordering::is_before_proxy_fence(const Stamp& write, int thread) {
  const Clocks* clocks = clocks_of(thread);
  const Event event = event_of(write);
  if (clocks != nullptr && event.is_in(*clocks, &Clocks::Entry::fenced)) return true;
  // Flags do not carry proxy fences, so where they order the two accesses, any fence after the write counts.
  return proxy_fence_ > write.time && !block_->threads_.empty() &&
         releases_.covers(block_->threads_[thread].acquired, event);
}

}  // namespace crossref::sim
