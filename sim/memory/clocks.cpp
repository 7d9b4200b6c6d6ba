#include "sim/memory/clocks.h"

namespace crossref::sim {

void Clocks::raise(Slot slot, Time until) {
  if (slot >= entries_.size()) entries_.resize(slot + 1);
  entries_[slot].until = std::max(entries_[slot].until, until);
}

void Clocks::merge(const Clocks& other) {
  if (other.entries_.size() > entries_.size()) entries_.resize(other.entries_.size());
  for (std::size_t slot = 0; slot < other.entries_.size(); ++slot) {
    entries_[slot] = {std::max(entries_[slot].until, other.entries_[slot].until),
                      std::max(entries_[slot].fenced, other.entries_[slot].fenced)};
  }
}

std::shared_ptr<const Clocks> WarpClocks::snapshot(int lane) const {
  const auto found =
      std::ranges::find_if(groups_, [&](const Group& group) { return (group.lanes >> lane & 1) != 0; });
  return found == groups_.end() ? nullptr : found->clocks;
}

void WarpClocks::add_to(Clocks& sum, Lanes lanes) const {
  for (const Group& group : groups_) {
    if ((group.lanes & lanes) != 0) sum.merge(*group.clocks);
  }
}

void WarpClocks::assign(Lanes lanes, std::shared_ptr<Clocks> clocks) {
  for (Group& group : groups_) group.lanes &= ~lanes;
  std::erase_if(groups_, [](const Group& group) { return group.lanes == 0; });
  groups_.push_back({lanes, std::move(clocks)});
}

void WarpClocks::share(Lanes lanes) {
  const auto is_touched = [&](const Group& group) { return (group.lanes & lanes) != 0; };
  const auto first = std::ranges::find_if(groups_, is_touched);
  if (first == groups_.end() || (lanes & ~first->lanes) == 0) return;
  auto sum = std::make_shared<Clocks>();
  add_to(*sum, lanes);
  assign(lanes, std::move(sum));
}

void WarpClocks::separate(Lanes lanes) {
  Lanes unknown = lanes;
  for (std::size_t i = 0, count = groups_.size(); i < count; ++i) {
    const Lanes others = groups_[i].lanes & ~lanes;
    if (others == groups_[i].lanes) continue;
    unknown &= ~groups_[i].lanes;
    if (others != 0) groups_.push_back({others, groups_[i].clocks});
    Group& group = groups_[i];
    group.lanes &= lanes;
    if (group.clocks.use_count() > 1) group.clocks = std::make_shared<Clocks>(*group.clocks);
  }
  if (unknown != 0) groups_.push_back({unknown, std::make_shared<Clocks>()});
}

}  // namespace crossref::sim
