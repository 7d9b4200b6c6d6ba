// A set of the bytes of one allocation, by their offsets. A page that is wholly in the set or wholly out of
// it takes no bitmap, so contiguous ranges and huge, mostly untouched allocations are both cheap.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace crossref::sim {

class ByteSet {
 public:
  void add(std::size_t offset, std::size_t bytes) {
    // The engine adds each lane's element, which mostly lies within one word of a bitmap that exists.
    const std::size_t index = offset / page_bytes;
    if (bytes - 1 >= 64 - offset % 64 || index >= pages_.size() || pages_[index].bits.use_count() != 1)
      return add_range(offset, bytes);
    std::uint64_t& word = (*pages_[index].bits)[offset % page_bytes / 64];
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bytes) << offset % 64;
    if ((word & mask) == mask) return;
    if ((word & mask) != 0) return add_range(offset, bytes);
    word |= mask;
    grow(pages_[index], bytes);
  }
  void add(const ByteSet& other);
  void remove(std::size_t offset, std::size_t bytes);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  /// How many bytes it holds.
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] bool contains(std::size_t offset, std::size_t bytes) const;
  /// The lowest offset that is in both sets.
  [[nodiscard]] std::optional<std::size_t> first_common(const ByteSet& other) const;
  /// The lowest offset that is in this set and not in `other`.
  [[nodiscard]] std::optional<std::size_t> first_outside(const ByteSet& other) const;
  /// Its runs of bytes within the given ones, each from an offset and up to another, in rising order.
  [[nodiscard]] std::vector<std::pair<std::size_t, std::size_t>> ranges(std::size_t offset,
                                                                        std::size_t bytes) const;

 private:
  static constexpr std::size_t page_bytes = std::size_t{1} << 16;
  using Bits = std::array<std::uint64_t, page_bytes / 64>;

  struct Page {
    std::size_t count{};
    std::shared_ptr<Bits> bits;  ///< Null if the page is empty or full. Copies share it until one writes.

    [[nodiscard]] std::uint64_t word(std::size_t index) const;
    Bits& own_bits();
  };

  /// Counts bytes that the page has gained.
  void grow(Page& page, std::size_t added) {
    page.count += added;
    count_ += added;
    if (page.count == page_bytes) page.bits.reset();
  }
  void add_range(std::size_t offset, std::size_t bytes);
  [[nodiscard]] std::optional<std::size_t> first(const ByteSet& other, bool is_in_other) const;

  std::vector<Page> pages_;
  std::size_t count_{};
};

}  // namespace crossref::sim
