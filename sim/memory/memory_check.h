// Finds the races among a launch's accesses, for both simulators. The engine has already found the region of
// each access, and checked its bounds. The common paths are inline, because every load and store takes them.
//
// Every function that checks an access throws std::bad_alloc if the launch is too large for the shadows.
#pragma once

#include <bit>
#include <functional>
#include <map>
#include <vector>

#include "sim/memory/launch_state.h"
#include "sim/memory/region.h"
#include "sim/memory/undo_log.h"

namespace crossref::sim {

/// One thread's access.
struct Touch {
  Region& region;
  std::size_t offset, bytes;
  int thread;
  std::uint16_t site;  ///< An index into MemoryChecker::sites.
  Channel channel{};   ///< That of the site.

  [[nodiscard]] Stamp stamp(Time time, bool writes) const {
    return {time,  static_cast<std::uint16_t>(thread),  writes, false,
            false, static_cast<std::uint16_t>(channel), site};
  }
};

/// Accesses of one instruction to one region, by the lanes of a warp or by one thread. Their size is a power
/// of two, and at most 16.
struct Touches {
  Touch first;                     ///< With the thread of lane 0. Its offset is not used.
  const std::uint64_t* addresses;  ///< As kernels see them.
  Lanes which;                     ///< Of the addresses.
  bool is_one_thread{};

  [[nodiscard]] Touch at(int index) const {
    return {first.region, addresses[index] - first.region.begin,
            first.bytes,  first.thread + (is_one_thread ? 0 : index),
            first.site,   first.channel};
  }
};

class MemoryChecker : public LaunchState {
 public:
  std::vector<Site> sites;
  UndoLog undo_log;
  /// Two clusters have used the same byte, other than by reading it or by atomics alone.
  bool clusters_share_data{};
  /// If it is set, it is offered each race, and returns true for those that the engine will judge itself.
  std::function<bool(const Race&)> takes_race;

  /// The regions of the last launch must not be used again. Returns whether the clock has restarted, which
  /// makes every BlockOrder stale.
  bool begin_launch(const LaunchShape& shape);
  /// Reports the races that can only be judged once every thread has run.
  void end_launch();

  /// For shared memory, whether the block has written any of the bytes that are read, and whether all.
  struct Written {
    bool any, all;
  };

  /// Checks a plain read.
  [[gnu::always_inline]] Written read(const Touch& touch) {
    Written written{false, true};
    each_cell<false>(
        touch, [&](ShadowPage& page, std::size_t cell, Stamp now, Time since) __attribute__((always_inline)) {
          Stamp& first = page.planes[first_plane][cell];
          const bool is_live = first.time >= since, is_behind = order.plainly_after(first, now.thread);
          bool is_set = is_live && first.writes;
          if (!is_live || (is_behind && !first.writes)) {
            first = now;
          } else {
            if (first.writes && !is_behind) conflict(touch, page, cell, now, first);
            page.has_plain_reads = true;
            remember(page, read_planes, cell, now, since);
          }
          if (page.has_strong) [[unlikely]] {
            is_set |= compare_with(touch, page, update_planes, cell, now, since);
          }
          written = {written.any || is_set, written.all && is_set};
        });
    return written;
  }

  /// Call it after read(), for a bulk copy or a wgmma that reads shared memory. These use the asynchronous
  /// proxy, which sees ordinary stores only after a proxy fence.
  void require_proxy_fence(const Touch& touch);

  /// Checks a plain write that is about to happen. Call settle_write() after it.
  [[gnu::always_inline]] void write(const Touch& touch) {
    each_cell<true>(touch, [&](ShadowPage& page, std::size_t cell, Stamp now,
                               Time since) __attribute__((always_inline)) {
      Stamp& first = page.planes[first_plane][cell];
      now.was_read = first.time >= since && (!first.writes || first.was_read);
      if (page.has_plain_reads) retire_reads(touch, page, cell, now, since);
      if (page.has_strong || (first.time >= since && !order.plainly_after(first, now.thread))) [[unlikely]] {
        return write_after_others(touch, page, cell, now, since);
      }
      first = now;
    });
  }

  /// Does read() for each in turn, and perhaps require_proxy_fence(). Returns those that read shared memory
  /// which the block has not wholly written.
  Lanes read_each(const Touches& touches, bool needs_proxy_fence = false);
  /// Does write() for each in turn, as long as they need no settling, and returns the rest.
  Lanes record_writes(const Touches& touches);

  /// Records the plain accesses of `count` threads to adjacent elements of global memory, if none can
  /// conflict with an earlier access. Otherwise it does nothing and returns false, and each must be checked
  /// by itself.
  template <bool writes>
  bool record_run(const Touch& first, int count) {
    const ShadowPage* page = first.region.pages[first.offset / shadow_page_bytes];
    const std::size_t begin = first.offset % shadow_page_bytes;
    if (page == nullptr || first.bytes != 1U << page->shift || begin % first.bytes != 0 ||
        begin + count * first.bytes > shadow_page_bytes || page->has_strong ||
        (writes && (page->has_plain_reads || !page->is_saved))) {
      return false;
    }
    Stamp* const cells = page->planes[first_plane] + (begin >> page->shift);
    const Time since = order.launch_start;
    for (int i = 0; i < count; ++i) {
      if (cells[i].time >= since &&
          ((!writes && cells[i].writes) || !order.plainly_after(cells[i], first.thread + i)))
        return false;
    }
    for (int i = 0; i < count; ++i) {
      const bool was_read = writes && cells[i].time >= since && (!cells[i].writes || cells[i].was_read);
      cells[i] = {order.now, static_cast<std::uint16_t>(first.thread + i), writes,    false,
                  was_read,  static_cast<std::uint16_t>(first.channel),    first.site};
    }
    return true;
  }

  /// A write that leaves the value unchanged is no race, so a conflicting write is judged afterwards. Call
  /// this before the next write, and before switching threads.
  void settle_write() {
    if (is_unsettled_) [[unlikely]] {
      judge_write();
    }
  }

  /// Checks a strong access whose write, if it has one, is about to happen. It returns Written::any.
  bool strong(const Touch& touch, const StrongAccess& access);

  /// Whether the running block has written any of these bytes of shared memory.
  [[nodiscard]] bool is_set(const Touch& touch);

 private:
  template <bool is_shared>
  class Sweep;

  template <bool writes, class Visit>
  [[gnu::always_inline]] void each_cell(const Touch& touch, Visit visit) {
    const Stamp now = touch.stamp(order.now, writes);
    const Time since = touch.region.space == Space::shared ? order.block_start : order.launch_start;
    const std::size_t end = touch.offset + touch.bytes;
    std::size_t offset = touch.offset;
    do {
      ShadowPage* page = touch.region.pages[offset / shadow_page_bytes];
      if (page == nullptr || ((touch.offset | touch.bytes) & ((1U << page->shift) - 1)) != 0 ||
          (writes && !page->is_saved)) [[unlikely]] {
        page = &prepare(touch, offset, writes);
      }
      visit(*page, offset % shadow_page_bytes >> page->shift, now, since);
      offset += std::size_t{1} << page->shift;
    } while (offset < end);
  }

  /// Records an access in a pair of planes. Of three unordered accesses it keeps one from another warp, since
  /// a later access is least likely to be ordered after that one.
  [[gnu::always_inline]] void remember(ShadowPage& page, int planes, std::size_t cell, Stamp now,
                                       Time since) {
    Stamp& latest = shadows_.plane(page, planes)[cell];
    if (latest.time >= since && !order.plainly_after(latest, now.thread) && !are_one_product(latest, now)) {
      Stamp& kept = shadows_.plane(page, planes + 1)[cell];
      if (kept.time < since || order.plainly_after(kept, now.thread) || order.in_own_warp(kept, now.thread) ||
          are_one_product(kept, now))
        kept = latest;
    }
    latest = now;
  }

  /// Whether both are reads by the products of one warpgroup, whose waits end those of all its warps.
  [[nodiscard]] bool are_one_product(Stamp earlier, Stamp now) const {
    constexpr int warpgroup_threads = 128;
    return now.channel() == Channel::product && earlier.channel() == Channel::product &&
           (earlier.thread ^ now.thread) < warpgroup_threads;
  }

  /// Checks a write against the plain reads. In shared memory it then stands for those that it comes after,
  /// which makes room for the readers of the next stage of a pipeline.
  [[gnu::always_inline]] void retire_reads(const Touch& touch, ShadowPage& page, std::size_t cell, Stamp now,
                                           Time since) {
    for (Stamp* plane : {page.planes[read_planes], page.planes[read_planes + 1]}) {
      if (plane == nullptr || plane[cell].time < since) continue;
      const bool is_ordered =
          order.plainly_after(plane[cell], now.thread) || !conflict(touch, page, cell, now, plane[cell]);
      if (is_ordered && touch.region.space == Space::shared) plane[cell].time = 0;
    }
  }

  /// Checks an access against a pair of planes, and returns whether they have any stamp.
  [[gnu::always_inline]] bool compare_with(const Touch& touch, ShadowPage& page, int planes, std::size_t cell,
                                           Stamp now, Time since) {
    bool has_any = false;
    for (const Stamp* plane : {page.planes[planes], page.planes[planes + 1]}) {
      if (plane == nullptr || plane[cell].time < since) continue;
      has_any = true;
      if (!order.plainly_after(plane[cell], now.thread)) conflict(touch, page, cell, now, plane[cell]);
    }
    return has_any;
  }

  ShadowPage& prepare(const Touch& touch, std::size_t offset, bool writes);
  void write_after_others(const Touch& touch, ShadowPage& page, std::size_t cell, Stamp now, Time since);
  /// Judges two accesses, of which one writes. Returns whether they are unordered.
  bool conflict(const Touch& touch, const ShadowPage& page, std::size_t cell, Stamp now, Stamp before) {
    return pair_of(now, before) != last_ordered_ && judge_conflict(touch, page, cell, now, before);
  }
  static std::pair<std::uint64_t, std::uint64_t> pair_of(Stamp now, Stamp before) {
    return {std::bit_cast<std::uint64_t>(now), std::bit_cast<std::uint64_t>(before)};
  }
  bool judge_conflict(const Touch& touch, const ShadowPage& page, std::size_t cell, Stamp now, Stamp before);
  bool has_observed(const ShadowPage& page, std::size_t cell, const Stamp& write, int thread);
  bool is_last_in_line(const Touch& touch, const ShadowPage& page, std::size_t cell) const;
  void judge_write();
  void report(const Race& race);

  Shadows shadows_;
  /// The cells of a tile often have the same stamp, so the last two stamps that were found in order are kept.
  std::pair<std::uint64_t, std::uint64_t> last_ordered_;
  bool is_unsettled_{};  ///< A conflicting write is waiting for settle_write().
  std::vector<Race> unsettled_;
  std::byte* overwritten_place_{};
  std::vector<std::byte> overwritten_;
  /// Races that count unless a site turns out to peek, or unless it turns out to peek or to steer.
  std::map<std::uint16_t, Race> unless_peeking_, unless_steering_;
};

}  // namespace crossref::sim
