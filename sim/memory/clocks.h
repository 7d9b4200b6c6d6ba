// Vector clocks, for the ordering that named barriers, mbarriers and asynchronous instructions give within a
// cluster.
//
// A slot stands for a source of accesses, such as one warp's writes or the copies that count on one mbarrier.
// Its entry is the time before which all of them are known to have finished. Slots are given out as they are
// needed, so the clocks of most kernels are short, and those of a kernel with none of these instructions do
// not exist.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "sim/memory/access.h"

namespace crossref::sim {

/// Slot 0 stands for nothing, and is never raised.
using Slot = std::uint32_t;

class Clocks {
 public:
  struct Entry {
    Time until{};
    Time fenced{};  ///< The accesses before this time also lie before a fence.proxy.async.
  };

  [[nodiscard, gnu::always_inline]] Entry operator[](Slot slot) const {
    return slot < entries_.size() ? entries_[slot] : Entry{};
  }
  void raise(Slot slot, Time until);
  void merge(const Clocks& other);
  void fence_proxy() {
    for (Entry& entry : entries_) entry.fenced = entry.until;
  }

 private:
  std::vector<Entry> entries_;
};

/// An access, or the end of an asynchronous one, as something that a thread may know of.
struct Event {
  Time time{};
  std::uint32_t block{};
  Time cluster{};   ///< When its cluster began.
  int thread = -1;  ///< -1 for an asynchronous access, which is known only through its slots.
  bool writes{};
  std::array<Slot, 4> slots{};

  [[nodiscard]] bool is_in(const Clocks& clocks, Time Clocks::Entry::* entry = &Clocks::Entry::until) const {
    return std::ranges::any_of(slots, [&](Slot slot) { return clocks[slot].*entry > time; });
  }
};

/// The clocks of a warp's lanes. Lanes that know the same share one copy.
class WarpClocks {
 public:
  void clear() { groups_.clear(); }
  /// Null if the lane knows nothing.
  [[nodiscard]] const Clocks* of(int lane) const {
    for (const Group& group : groups_) {
      if ((group.lanes >> lane & 1) != 0) return group.clocks.get();
    }
    return nullptr;
  }
  /// Null unless all these lanes share one copy.
  [[nodiscard]] const Clocks* common(Lanes lanes) const {
    for (const Group& group : groups_) {
      if ((lanes & ~group.lanes) == 0) return group.clocks.get();
    }
    return nullptr;
  }
  /// The lane's clocks, which will not change while the result is held.
  [[nodiscard]] std::shared_ptr<const Clocks> snapshot(int lane) const;
  void add_to(Clocks& sum, Lanes lanes) const;

  /// Calls `change` once for each set of these lanes that share their clocks.
  template <class Change>
  void update(Lanes lanes, Change change) {
    separate(lanes);
    for (Group& group : groups_) {
      if ((group.lanes & lanes) != 0) change(*group.clocks);
    }
  }
  void assign(Lanes lanes, std::shared_ptr<Clocks> clocks);
  /// Each of the lanes learns what the others know.
  void share(Lanes lanes);

 private:
  struct Group {
    Lanes lanes{};
    std::shared_ptr<Clocks> clocks;
  };

  /// Gives the lanes clocks that no other lane has.
  void separate(Lanes lanes);

  std::vector<Group> groups_;
};

}  // namespace crossref::sim
