// Loads, stores and atomics: finds each lane's memory, checks the access, and moves the data.
#include <algorithm>
#include <cstring>

#include "sim/memory/access_findings.h"
#include "sim/ptx/areas.h"
#include "sim/ptx/async/clusters.h"
#include "sim/ptx/async/dependent_launch.h"

namespace crossref::sim::ptx {
namespace {

using Addresses = std::array<u64, warp_lanes>;

u64 racing_load_key(u32 block, int thread, std::uint16_t site, u64 address) {
  return (u64{block} << 32 | u64{site} << 16 | thread) * 0x9e3779b97f4a7c15U + address;
}

/// One instruction's access, for the lanes of a warp.
class WarpAccess {
 public:
  WarpAccess(Machine& machine, Warp& warp, const Instruction& instruction, bool writes)
      : machine_(machine),
        checker_(machine.checker),
        warp_(warp),
        instruction_(instruction),
        access_(machine.program.accesses[instruction.mode]),
        site_(checker_.sites[access_.site]),
        bytes_(access_.bytes()),
        writes_(writes) {
    const u64 window = window_of(access_.space), offset = access_.offset;
    if (access_.has_wide_address) {
      const u64* base = warp.values<u64>(instruction.a);
      for (int lane = 0; lane < warp_lanes; ++lane) addresses_[lane] = base[lane] + offset + window;
    } else {
      const u32* base = warp.values<u32>(instruction.a);
      for (int lane = 0; lane < warp_lanes; ++lane)
        addresses_[lane] = window + static_cast<i32>(base[lane] + static_cast<u32>(offset));
    }
  }

  /// Calls `visit` for each set of lanes whose addresses lie in one area.
  template <class Visit>
  void by_area(Mask lanes, Visit visit) {
    while (lanes != 0) {
      const int first = std::countr_zero(lanes);
      area_ = &area_for(machine_, warp_, site_,
                        {first, access_.space, addresses_[first], bytes_, bytes_, writes_});
      const u64 begin = area_->begin, last = area_->size - bytes_;
      is_one_run_ = lanes == every_lane && are_adjacent() && addresses_.back() - begin <= last;
      Mask outside = 0;
      each_lane(is_one_run_ || all_lie_within(begin, last) ? 0 : lanes, [&](int lane) {
        const u64 address = addresses_[lane];
        if (address - begin > last || (address & (bytes_ - 1)) != 0) [[unlikely]] {
          outside |= Mask{1} << lane;
        }
      });
      if (machine_.program.is_from_triton && area_->space == Space::global)
        checker_.order.step_together(warp_.number);
      if (area_->owner != nullptr) visit_block(machine_, touch(first), writes_);
      machine_.before_access(site_, *area_);
      if (may_overlap(machine_, *area_)) [[unlikely]] {
        each_lane(lanes & ~outside, [&](int lane) { note_overlap(machine_, touch(lane), writes_); });
      }
      visit(lanes & ~outside);
      lanes = outside;
    }
  }

  void load(Mask lanes) {
    Mask unset = 0;
    if (area_->space != Space::constant) {
      site_.scope == Scope::none ? check_loads(lanes, unset) : check_strong_loads(lanes, unset);
      if (area_->space == Space::global) note_global_loads(lanes, unset);
    } else if (area_ == &machine_.local) {
      each_lane(lanes, [&](int lane) {
        unset |= warp_.local_set.contains(data_offset(lane), bytes_) ? 0 : Mask{1} << lane;
      });
    }
    moves_quads(lanes) ? load_quads() : with_element([&]<class T>() {
      for (u32 element = 0; element < access_.elements; ++element) {
        auto* values = warp_.values<Bits<T>>(access_.values[element]);
        const std::byte* data = start() + element * sizeof(T);
        const u64 begin = area_->begin, stride = lane_stride();
        each_lane(lanes, [&](int lane) {
          T value;
          std::memcpy(&value, data + (addresses_[lane] - begin) + lane * stride, sizeof value);
          values[lane] = value;
        });
      }
    });
    if (unset != 0) doubt_unset(unset);
    if (machine_.doubts.spoils(site_.address)) spoil_racing_loads(lanes);
  }

  void store(Mask lanes) {
    const bool is_checked = area_->space != Space::constant, is_global = area_->space == Space::global;
    if (is_checked && site_.scope != Scope::none) return store_strong(lanes);
    const auto unrecorded =
        static_cast<Mask>(!is_checked || record_run<true>() ? 0 : checker_.record_writes(touches(lanes)));
    const bool compares = is_global && machine_.is_watching;
    // A lane that repeats an address is never among those that are recorded at once.
    const Mask copies = unrecorded != 0 && machine_.program.is_from_triton && area_->space == Space::shared
                            ? repeating(lanes)
                            : 0;
    unrecorded == 0 && !compares && moves_quads(lanes) ? store_quads() : with_element([&]<class T>() {
      each_lane(lanes, [&](int lane) __attribute__((always_inline)) {
        if ((unrecorded >> lane & 1) != 0) checker_.write(touch(lane));
        std::byte* to = place(lane);
        const u32 elements = (copies >> lane & 1) != 0 ? 0 : access_.elements;
        for (u32 element = 0; element < elements; ++element, to += sizeof(T)) {
          const auto value = static_cast<T>(warp_.values<Bits<T>>(access_.values[element])[lane]);
          if (compares && std::memcmp(to, &value, sizeof value) != 0) ++machine_.changes;
          std::memcpy(to, &value, sizeof value);
        }
        checker_.settle_write();
      });
    });
    if (area_ == &machine_.local)
      each_lane(lanes, [&](int lane) { warp_.local_set.add(data_offset(lane), bytes_); });
    if (!is_global) return;
    if (!compares) ++machine_.changes;
    note_global_stores(lanes, area_->written, area_->written_by);
  }

  void update(Mask lanes) {
    const auto function = area_->space != Space::shared && access_.update_global != nullptr
                              ? access_.update_global
                              : access_.update;
    each_lane(lanes, [&](int lane) {
      if (access_.elements > 1) return update_vector(lane, function);
      u64 old = 0;
      std::memcpy(&old, place(lane), bytes_);
      // An exchange needs the old value only if its result is used, and then that shows in the results.
      if (area_->space != Space::constant && !is_set(lane, 0, bytes_) && doubt(lane, 0))
        old = truncated(machine_.doubts.garbage_value());
      const u64 fresh = truncated(function(old, value(instruction_.b, lane), value(instruction_.c, lane)));
      write_strong(lane,
                   {.reads = true,
                    .writes = true,
                    .swaps = access_.swaps,
                    .exchanges = access_.exchanges,
                    .before = old,
                    .after = fresh},
                   &fresh);
      set_value(access_.values[0], lane, old);
      if (area_->space == Space::global) note_global_stores(Mask{1} << lane, area_->atomic, area_->atomic_by);
    });
    note_poll();
  }

 private:
  [[nodiscard]] bool are_adjacent() const {
    u64 gaps = 0;
    for (int lane = 1; lane < warp_lanes; ++lane) gaps |= addresses_[lane] - addresses_[lane - 1] - bytes_;
    return gaps == 0;
  }

  /// Whether every lane, active or not, has an aligned address from `begin` to `begin + last`.
  [[nodiscard]] bool all_lie_within(u64 begin, u64 last) const {
    u64 signs = 0, bits = 0;
#pragma omp simd reduction(| : signs, bits)
    for (int lane = 0; lane < warp_lanes; ++lane) {
      signs |= (addresses_[lane] - begin) | (begin + last - addresses_[lane]);
      bits |= addresses_[lane];
    }
    return signs >> 63 == 0 && (bits & (bytes_ - 1)) == 0;
  }

  /// Most of a tiled kernel's data moves as four words for each lane of a whole warp.
  using Quads = std::array<u32, 4 * warp_lanes>;
  [[nodiscard]] bool moves_quads(Mask lanes) const {
    return lanes == every_lane && access_.elements == 4 && access_.element_bytes == 4 &&
           area_ != &machine_.local;
  }

  template <class Visit>
  [[gnu::always_inline]] void each_word(Quads& quads, Visit visit) const {
    u32 *const x = warp_.values<u32>(access_.values[0]), *const y = warp_.values<u32>(access_.values[1]),
               *const z = warp_.values<u32>(access_.values[2]),
               *const w = warp_.values<u32>(access_.values[3]);
#pragma omp simd
    for (int lane = 0; lane < warp_lanes; ++lane) {
      visit(x[lane], quads[4 * lane]);
      visit(y[lane], quads[4 * lane + 1]);
      visit(z[lane], quads[4 * lane + 2]);
      visit(w[lane], quads[4 * lane + 3]);
    }
  }

  void load_quads() const {
    alignas(64) Quads quads;
    const std::byte* const data = area_->data;
    const u64 begin = area_->begin;
    for (int lane = 0; lane < warp_lanes; ++lane)
      std::memcpy(&quads[4 * lane], data + (addresses_[lane] - begin), 16);
    each_word(quads, [](u32& value, u32 word) { value = word; });
  }

  void store_quads() const {
    alignas(64) Quads quads;
    each_word(quads, [](u32 value, u32& word) { word = value; });
    std::byte* const data = area_->data;
    const u64 begin = area_->begin;
    for (int lane = 0; lane < warp_lanes; ++lane)
      std::memcpy(data + (addresses_[lane] - begin), &quads[4 * lane], 16);
  }

  template <bool writes>
  bool record_run() {
    return is_one_run_ && area_->space == Space::global && checker_.record_run<writes>(touch(0), warp_lanes);
  }

  template <class Visit>
  [[gnu::always_inline]] void with_element(Visit visit) const {
    switch (access_.element_bytes) {
      case 1:
        return visit.template operator()<std::uint8_t>();
      case 2:
        return visit.template operator()<std::uint16_t>();
      case 4:
        return visit.template operator()<u32>();
      default:
        return visit.template operator()<u64>();
    }
  }

  [[nodiscard]] std::size_t offset(int lane) const { return addresses_[lane] - area_->begin; }
  [[nodiscard]] std::byte* start() const { return area_ == &machine_.local ? warp_.local : area_->data; }
  [[nodiscard]] u64 lane_stride() const { return area_ == &machine_.local ? area_->size : 0; }
  [[nodiscard]] std::size_t data_offset(int lane) const { return offset(lane) + lane * lane_stride(); }
  [[nodiscard]] std::byte* place(int lane) const { return start() + data_offset(lane); }
  [[nodiscard]] Touch touch(int lane) const {
    return {*area_, offset(lane), bytes_, warp_.thread(lane), access_.site, site_.channel};
  }
  [[nodiscard]] Touches touches(Mask lanes) const { return {touch(0), addresses_.data(), lanes}; }

  [[nodiscard]] u64 truncated(u64 value) const { return value & ~u64{0} >> (64 - 8 * access_.element_bytes); }
  [[nodiscard]] u64 value(u32 from, int lane) const {
    return access_.element_bytes == 8 ? warp_.values<u64>(from)[lane]
                                      : truncated(warp_.values<u32>(from)[lane]);
  }
  void set_value(u32 to, int lane, u64 value) const {
    if (access_.element_bytes == 8) {
      warp_.values<u64>(to)[lane] = value;
    } else {
      warp_.values<u32>(to)[lane] = truncated(value);
    }
  }

  /// The lanes whose address is that of an earlier lane. Triton has all lanes store their copies of a sum to
  /// one place. A fused multiply-add may have rounded the copies differently, and any of them will do.
  [[nodiscard]] Mask repeating(Mask lanes) const {
    Mask found = 0;
    u64 highest = 0;
    each_lane(lanes, [&](int lane) {
      const u64 address = addresses_[lane];
      for (int earlier = lane - 1; address <= highest && earlier >= 0; --earlier) {
        if (addresses_[earlier] != address || (lanes >> earlier & 1) == 0) continue;
        found |= Mask{1} << lane;
        break;
      }
      highest = std::max(highest, address);
    });
    return found;
  }

  /// Calls visit(offset, bytes, lanes) for each run of lanes whose accesses follow or equal each other.
  template <class Visit>
  [[gnu::always_inline]] void each_run(Mask lanes, Visit visit) const {
    if (is_one_run_ && lanes == every_lane) return visit(offset(0), warp_lanes * bytes_, lanes);
    while (lanes != 0) {
      const Mask all = lanes;
      const u64 begin = addresses_[std::countr_zero(lanes)];
      u64 end = begin;
      for (; lanes != 0 && addresses_[std::countr_zero(lanes)] - begin <= end - begin; lanes &= lanes - 1)
        end = std::max(end, addresses_[std::countr_zero(lanes)] + bytes_);
      visit(begin - area_->begin, end - begin, all & ~lanes);
    }
  }

  /// `unset` gains the lanes that may have read an element which nothing has written.
  void check_loads(Mask lanes, Mask& unset) {
    if (area_->is_input || record_run<false>()) return;
    // The shadow keeps only two readers, so of lanes that read one address, the first and the last stand for
    // all.
    const int first = std::countr_zero(lanes), last = warp_lanes - 1 - std::countl_zero(lanes);
    bool is_broadcast = addresses_[first] == addresses_[last];
    if (is_broadcast)
      each_lane(lanes, [&](int lane) { is_broadcast &= addresses_[lane] == addresses_[first]; });
    const auto missing = static_cast<Mask>(
        checker_.read_each(touches(is_broadcast ? Mask{1} << first | Mask{1} << last : lanes)));
    if (area_->space == Space::shared) unset = is_broadcast && missing != 0 ? lanes : missing;
  }

  void check_strong_loads(Mask lanes, Mask& unset) {
    each_lane(lanes, [&](int lane) { checker_.strong(touch(lane), strong(lane, {.reads = true})); });
    if (area_->space == Space::shared) unset = lanes;
    note_poll();
  }

  void note_poll() {
    machine_.has_polled |= site_.steers;
    machine_.has_polled_global |= site_.steers && area_->space == Space::global;
  }

  void note_global_loads(Mask lanes, Mask& unset) {
    const bool is_atomic = site_.scope != Scope::none && !site_.is_volatile;
    ByteSet& footprint = is_atomic ? area_->atomic : area_->read;
    const Instruction*& by = is_atomic ? area_->atomic_by : area_->read_by;
    if (by == nullptr) by = &instruction_;
    const bool is_all_set = area_->set.count() == area_->size;
    if (is_all_set && footprint.count() == area_->size) return;
    each_run(lanes, [&](std::size_t from, std::size_t bytes, Mask run) {
      footprint.add(from, bytes);
      if (!is_all_set && !area_->set.contains(from, bytes)) unset |= run;
    });
  }

  void note_global_stores(Mask lanes, ByteSet& footprint, const Instruction*& by) {
    if (by == nullptr) by = &instruction_;
    each_run(lanes, [&](std::size_t from, std::size_t bytes, Mask) {
      footprint.add(from, bytes);
      if (area_->set.count() != area_->size) area_->set.add(from, bytes);
    });
  }

  [[nodiscard]] StrongAccess strong(int lane, StrongAccess access) const {
    access.address = addresses_[lane];
    access.scope = site_.scope;
    access.order = access_.order;
    return access;
  }

  void write_strong(int lane, const StrongAccess& access, const void* value) {
    if (area_->space != Space::constant) checker_.strong(touch(lane), strong(lane, access));
    if (std::memcmp(place(lane), value, bytes_) != 0) {
      ++machine_.flag_changes;
      if (area_->space == Space::global) ++machine_.changes;
      std::memcpy(place(lane), value, bytes_);
    }
    checker_.settle_write();
  }

  /// The access's values hold the operands, and get what was in memory. Those that a compare-and-swap stores
  /// follow them.
  [[gnu::noinline]] void update_vector(int lane, Update function) {
    std::array<u64, 2> old{}, fresh{};
    std::memcpy(old.data(), place(lane), bytes_);
    if (area_->space != Space::constant && !is_set(lane, 0, bytes_) && doubt(lane, 0))
      std::memset(old.data(), *machine_.doubts.garbage, bytes_);
    const auto operand = [&](u32 index) { return value(access_.values[index], lane); };
    if (access_.swaps)
      fresh = old == std::array{operand(0), operand(1)} ? std::array{operand(2), operand(3)} : old;
    for (u32 element = 0; element < access_.elements; ++element) {
      const u32 word = element * access_.element_bytes / 8, shift = element * access_.element_bytes % 8 * 8;
      const u64 part = truncated(old[word] >> shift);
      if (!access_.swaps) fresh[word] |= truncated(function(part, operand(element), 0)) << shift;
      set_value(access_.values[element], lane, part);
    }
    // The checker only compares the values.
    const auto digest = [](const std::array<u64, 2>& words) {
      return words[0] + words[1] * 0x9e3779b97f4a7c15U;
    };
    write_strong(lane,
                 {.reads = true,
                  .writes = true,
                  .swaps = access_.swaps,
                  .exchanges = access_.exchanges,
                  .before = digest(old),
                  .after = digest(fresh)},
                 fresh.data());
    if (area_->space == Space::global) note_global_stores(Mask{1} << lane, area_->atomic, area_->atomic_by);
  }

  void store_strong(Mask lanes) {
    each_lane(lanes, [&](int lane) {
      std::array<u64, 2> fresh{}, old{};
      for (u32 element = 0; element < access_.elements; ++element) {
        const u64 part = value(access_.values[element], lane);
        std::memcpy(reinterpret_cast<std::byte*>(fresh.data()) + element * access_.element_bytes, &part,
                    access_.element_bytes);
      }
      std::memcpy(old.data(), place(lane), bytes_);
      write_strong(lane, {.writes = true, .before = old[0], .after = fresh[0]}, fresh.data());
    });
    if (area_->space != Space::global) return;
    site_.is_volatile ? note_global_stores(lanes, area_->written, area_->written_by)
                      : note_global_stores(lanes, area_->atomic, area_->atomic_by);
  }

  /// Whether any of these bytes of the lane's access has been written. The rest may be a struct's padding.
  [[nodiscard]] bool is_set(int lane, std::size_t skipped, std::size_t bytes) {
    const std::size_t from = data_offset(lane) + skipped;
    if (area_->space == Space::shared)
      return checker_.is_set({*area_, from, bytes, warp_.thread(lane), access_.site});
    const ByteSet& set = area_ == &machine_.local ? warp_.local_set : area_->set;
    if (set.contains(from, bytes)) return true;
    for (std::size_t byte = from; byte < from + bytes; ++byte) {
      if (set.contains(byte, 1)) return true;
    }
    return false;
  }

  /// Notes a read of unset memory, and returns whether it is to give garbage.
  bool doubt(int lane, std::size_t skipped) {
    Doubts& doubts = machine_.doubts;
    if (doubts.is_new(site_.address))
      doubts.findings.push_back(
          unset_finding(machine_.who(warp_, lane), site_, *area_, offset(lane) + skipped));
    return doubts.spoils(site_.address);
  }

  [[gnu::noinline]] void doubt_unset(Mask lanes) {
    if (!machine_.doubts.is_new(site_.address) && !machine_.doubts.spoils(site_.address)) return;
    each_lane(lanes, [&](int lane) {
      for (u32 element = 0; element < access_.elements; ++element) {
        const std::size_t skipped = element * access_.element_bytes;
        if (!is_set(lane, skipped, access_.element_bytes) && doubt(lane, skipped))
          set_value(access_.values[element], lane, machine_.doubts.garbage_value());
      }
    });
  }

  [[gnu::noinline]] void spoil_racing_loads(Mask lanes) {
    each_lane(lanes, [&](int lane) {
      if (!machine_.doubts.racing_loads.contains(
              racing_load_key(machine_.block->number, warp_.thread(lane), access_.site, addresses_[lane])))
        return;
      for (u32 element = 0; element < access_.elements; ++element)
        set_value(access_.values[element], lane, machine_.doubts.garbage_value());
    });
  }

  Machine& machine_;
  MemoryChecker& checker_;
  Warp& warp_;
  const Instruction& instruction_;
  const MemoryAccess& access_;
  Site& site_;
  const u32 bytes_;
  const bool writes_;
  Addresses addresses_;
  Area* area_{};
  bool
      is_one_run_{};  ///< All lanes take part, and each accesses the bytes after those of the lane before it.
};

}  // namespace

void run_load(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  WarpAccess access(machine, warp, instruction, false);
  access.by_area(lanes, [&](Mask some) { access.load(some); });
}

void run_store(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  WarpAccess access(machine, warp, instruction, true);
  access.by_area(lanes, [&](Mask some) { access.store(some); });
}

void run_atomic(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes) {
  WarpAccess access(machine, warp, instruction, true);
  access.by_area(lanes, [&](Mask some) { access.update(some); });
}

// Triton gives a tensor that is smaller than the block to several warps, which all load it. Only one stores
// the result, so if that is done in place, it races with loads whose values may never be used.
bool doubt_race(Machine& machine, const Race& race) {
  const MemoryChecker& checker = machine.checker;
  const Stamp& load = race.now.writes ? race.before : race.now;
  const Site& site = checker.sites[load.site];
  const u32 block = checker.order.block_at(load.time);
  if (!machine.program.is_from_triton || race.region->space != Space::global || load.writes ||
      site.scope != Scope::none || site.channel != Channel::none || kind_of(race) == FaultKind::async ||
      checker.order.block_at(race.now.time) != checker.order.block_at(race.before.time)) {
    return false;
  }
  if (machine.doubts.garbage) return true;
  const u64 bytes = std::max(machine.program.accesses[load.site].bytes(), 1U),
            address = race.region->begin + race.offset;
  machine.doubts.racing_loads.insert(racing_load_key(block, load.thread, load.site, address / bytes * bytes));
  if (machine.doubts.is_new(site.address)) {
    const Stamp& store = race.now.writes ? race.now : race.before;
    machine.doubts.findings.push_back(
        race_finding(checker, {race.region, race.offset, load, store}, site, checker.sites[store.site]));
  }
  return true;
}

}  // namespace crossref::sim::ptx
