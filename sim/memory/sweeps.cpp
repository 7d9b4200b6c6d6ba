// The checks of many plain accesses at once. They do what read() and write() would, in short loops for the
// usual case: an access that is known to come after those which its cells remember.
#include "sim/memory/memory_check.h"

namespace crossref::sim {

template <bool is_shared>
class MemoryChecker::Sweep {
 public:
  [[gnu::always_inline]] Sweep(MemoryChecker& checker, const Touches& touches, bool writes)
      : checker_(checker),
        touches_(touches),
        order_(checker.order),
        pages_(touches.first.region.pages.get()),
        begin_(touches.first.region.begin),
        bytes_(touches.first.bytes),
        since_(is_shared ? order_.block_start : order_.launch_start),
        clocks_(order_.common_clocks(touches.first.thread, touches.is_one_thread ? Lanes{1} : touches.which)),
        first_stamp_(bits_of(touches.first.stamp(order_.now, writes))),
        stamp_step_(touches.is_one_thread ? 0 : bits_of({.thread = 1})) {}

  [[gnu::always_inline]] Lanes read_all(bool needs_proxy_fence) {
    if (!is_shared) prefetch();
    Lanes unset = 0;
    const std::uint64_t* const addresses = touches_.addresses;
    const bool reads_stages = is_shared && bytes_ == 1U << widest_shift && clocks_ != nullptr;
    for (Lanes left = reads_stages ? read_copied_chunks() : touches_.which; left != 0; left &= left - 1) {
      const int index = std::countr_zero(left);
      if (read(addresses[index], index, needs_proxy_fence)) [[likely]] {
        continue;
      }
      if (!read_with_care(checker_, touches_.at(index), needs_proxy_fence) && is_shared)
        unset |= Lanes{1} << index;
    }
    return unset;
  }

  [[gnu::always_inline]] Lanes write_all() {
    Lanes left = touches_.which;
    const std::uint64_t* const addresses = touches_.addresses;
    while (left != 0 && write(addresses[std::countr_zero(left)], std::countr_zero(left))) left &= left - 1;
    return left;
  }

 private:
  static constexpr unsigned widest_shift = 4;

  /// A pipelined product spends most of its checks on chunks that an asynchronous copy has written. This
  /// records those, up to the first that is anything else, and returns the rest.
  [[gnu::noinline]] Lanes read_copied_chunks() const {
    const Ordering::FinishedCopies copies = order_.copies_finished_in(*clocks_);
    const std::uint64_t* const addresses = touches_.addresses;
    const std::uint64_t begin = begin_, first_stamp = first_stamp_, step = stamp_step_;
    const Time since = since_;
    std::uint64_t known = ~std::uint64_t{0};
    Lanes left = touches_.which;
    for (; left != 0; left &= left - 1) {
      const int index = std::countr_zero(left);
      const std::size_t offset = addresses[index] - begin, cell = offset % shadow_page_bytes >> widest_shift;
      ShadowPage* const page = pages_[offset / shadow_page_bytes];
      if (page == nullptr || page->shift != widest_shift || page->has_strong || !page->has_plain_reads ||
          offset % (1U << widest_shift) != 0)
        break;
      const Stamp write = page->planes[first_plane][cell];
      if (!write.writes) break;
      if (write.channel() == Channel::copy) {
        if (write.time < copies.since || write.time >= copies.until[write.thread / 32]) break;
      } else if (bits_of(write) != known) {
        if (write.channel() != Channel::transaction || !order_.is_finished_in(*clocks_, write)) break;
        known = bits_of(write);
      }
      const std::uint64_t now = first_stamp + index * step;
      Stamp& latest = page->planes[read_planes][cell];
      if (latest.time < since || checker_.are_one_product(latest, std::bit_cast<Stamp>(now))) {
        latest = std::bit_cast<Stamp>(now);
      } else {
        checker_.remember(*page, read_planes, cell, std::bit_cast<Stamp>(now), since);
      }
    }
    return left;
  }

  /// The rows of a tile lie far apart, and their cells are seldom in the cache.
  [[gnu::always_inline]] void prefetch() const {
    constexpr std::uint64_t line_bytes = 64;
    std::uint64_t last = 0;
    for (Lanes left = touches_.which; left != 0; left &= left - 1) {
      const std::size_t offset = touches_.addresses[std::countr_zero(left)] - begin_;
      if (std::exchange(last, offset / line_bytes) == offset / line_bytes) continue;
      const ShadowPage* const page = pages_[offset / shadow_page_bytes];
      if (page == nullptr) continue;
      __builtin_prefetch(touches_.first.region.data + offset);
      for (int plane = first_plane; plane < poll_planes && page->planes[plane] != nullptr; ++plane)
        __builtin_prefetch(page->planes[plane] + (offset % shadow_page_bytes >> page->shift));
    }
  }

  [[gnu::noinline]] static bool read_with_care(MemoryChecker& checker, const Touch& touch,
                                               bool needs_proxy_fence) {
    const bool is_set = checker.read(touch).all;
    if (needs_proxy_fence) checker.require_proxy_fence(touch);
    return is_set;
  }

  /// These record the access and return true, or else change nothing.
  [[gnu::always_inline]] bool read(std::uint64_t address, int index, bool needs_proxy_fence) {
    const auto now = std::bit_cast<Stamp>(first_stamp_ + index * stamp_step_);
    return test_and_record(
        address, false,
        [&](const ShadowPage& page, std::size_t cell) __attribute__((always_inline)) {
          const Stamp first = page.planes[first_plane][cell];
          if (first.time < since_ || !first.writes) return !is_shared;
          return is_after(first, now.thread, first_plane) &&
                 (!needs_proxy_fence || first.channel() != Channel::none ||
                  (clocks_ != nullptr && order_.is_fenced_in(*clocks_, first)));
        },
        [&](ShadowPage& page, std::size_t cell) __attribute__((always_inline)) {
          Stamp& first = page.planes[first_plane][cell];
          if (!is_shared &&
              (first.time < since_ || (!first.writes && order_.plainly_after(first, now.thread)))) {
            first = now;
          } else {
            page.has_plain_reads = true;
            checker_.remember(page, read_planes, cell, now, since_);
          }
        });
  }

  [[gnu::always_inline]] bool write(std::uint64_t address, int index) {
    const std::uint64_t now = first_stamp_ + index * stamp_step_;
    const int thread = std::bit_cast<Stamp>(now).thread;
    return test_and_record(
        address, true,
        [&](const ShadowPage& page, std::size_t cell) __attribute__((always_inline)) {
          const auto is_clear = [&](int plane) __attribute__((always_inline)) {
            const Stamp* stamps = page.planes[plane];
            return stamps == nullptr || stamps[cell].time < since_ || is_after(stamps[cell], thread, plane);
          };
          return is_clear(first_plane) &&
                 (!page.has_plain_reads || (is_clear(read_planes) && is_clear(read_planes + 1)));
        },
        [&](ShadowPage& page, std::size_t cell) __attribute__((always_inline)) {
          Stamp& first = page.planes[first_plane][cell];
          const bool was_read = first.time >= since_ && (!first.writes || first.was_read);
          first = std::bit_cast<Stamp>(now | (was_read ? bits_of({.was_read = 1}) : 0));
          if (!is_shared || !page.has_plain_reads) return;
          for (Stamp* plane : {page.planes[read_planes], page.planes[read_planes + 1]}) {
            if (plane != nullptr) plane[cell].time = 0;
          }
        });
  }

  static std::uint64_t bits_of(Stamp stamp) { return std::bit_cast<std::uint64_t>(stamp); }

  template <class Test, class Record>
  [[gnu::always_inline]] bool test_and_record(std::uint64_t address, bool writes, Test test, Record record) {
    const std::size_t offset = address - begin_;
    ShadowPage* const page = pages_[offset / shadow_page_bytes];
    if (page == nullptr || page->has_strong || (writes && !page->is_saved)) return false;
    const std::size_t first = offset % shadow_page_bytes >> page->shift, cells = bytes_ >> page->shift;
    if ((offset & (bytes_ - 1)) != 0 || cells == 0) return false;
    if (cells == 1) [[likely]] {
      if (!test(*page, first)) return false;
      record(*page, first);
      return true;
    }
    for (std::size_t cell = first; cell < first + cells; ++cell) {
      if (!test(*page, cell)) return false;
    }
    for (std::size_t cell = first; cell < first + cells; ++cell) record(*page, cell);
    return true;
  }

  [[gnu::always_inline]] bool is_after(Stamp before, int thread, int plane) {
    if (bits_of(before) == known_[plane] || order_.plainly_after(before, thread)) return true;
    if (clocks_ == nullptr || !order_.is_finished_in(*clocks_, before)) return false;
    known_[plane] = bits_of(before);
    return true;
  }

  MemoryChecker& checker_;
  const Touches& touches_;
  const Ordering& order_;
  ShadowPage* const* const pages_;
  const std::uint64_t begin_;
  const std::size_t bytes_;
  const Time since_;
  const Clocks* const clocks_;  ///< Null unless all the threads have the same.
  const std::uint64_t first_stamp_, stamp_step_;
  std::array<std::uint64_t, poll_planes> known_{};  ///< For each plane, the last stamp found in the clocks.
};

Lanes MemoryChecker::read_each(const Touches& touches, bool needs_proxy_fence) {
  return touches.first.region.space == Space::shared
             ? Sweep<true>(*this, touches, false).read_all(needs_proxy_fence)
             : Sweep<false>(*this, touches, false).read_all(false);
}

Lanes MemoryChecker::record_writes(const Touches& touches) {
  return touches.first.region.space == Space::shared ? Sweep<true>(*this, touches, true).write_all()
                                                     : Sweep<false>(*this, touches, true).write_all();
}

}  // namespace crossref::sim
