#include "sim/memory/byte_set.h"

#include <algorithm>
#include <bit>

namespace crossref::sim {
namespace {

constexpr std::uint64_t every_bit = ~std::uint64_t{0};

/// Calls visit(index, mask) for each word of a bitmap that holds some of the bits from `begin` up to `end`.
template <class Visit>
void each_word(std::size_t begin, std::size_t end, Visit visit) {
  while (begin < end) {
    const std::size_t bits = std::min(end - begin, 64 - begin % 64);
    visit(begin / 64, every_bit >> (64 - bits) << begin % 64);
    begin += bits;
  }
}

}  // namespace

std::uint64_t ByteSet::Page::word(std::size_t index) const {
  return bits ? (*bits)[index] : count == 0 ? 0 : every_bit;
}

ByteSet::Bits& ByteSet::Page::own_bits() {
  if (!bits) bits = std::make_shared<Bits>();
  if (bits.use_count() > 1) bits = std::make_shared<Bits>(*bits);
  return *bits;
}

void ByteSet::add_range(std::size_t offset, std::size_t bytes) {
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t index = offset / page_bytes, begin = offset % page_bytes;
    const std::size_t length = std::min(end - offset, page_bytes - begin);
    offset += length;
    if (index >= pages_.size()) pages_.resize(index + 1);
    Page& page = pages_[index];
    std::size_t added = page_bytes - page.count;
    if (added != 0 && length != page_bytes) {
      Bits& bits = page.own_bits();
      added = 0;
      each_word(begin, begin + length, [&](std::size_t word, std::uint64_t mask) {
        const std::uint64_t fresh = mask & ~bits[word];
        if (fresh != 0) added += fresh == every_bit ? 64 : std::popcount(fresh);
        bits[word] |= mask;
      });
    }
    grow(page, added);
  }
}

void ByteSet::add(const ByteSet& other) {
  if (pages_.size() < other.pages_.size()) pages_.resize(other.pages_.size());
  for (std::size_t index = 0; index < other.pages_.size(); ++index) {
    const Page& theirs = other.pages_[index];
    Page& page = pages_[index];
    if (theirs.count == 0 || page.count == page_bytes) continue;
    if (page.count == 0 || theirs.count == page_bytes) {
      count_ += theirs.count - page.count;
      page = theirs;
      continue;
    }
    Bits& bits = page.own_bits();
    std::size_t added = 0;
    for (std::size_t word = 0; word < bits.size(); ++word) {
      const std::uint64_t fresh = theirs.word(word) & ~bits[word];
      if (fresh != 0) added += std::popcount(fresh);
      bits[word] |= fresh;
    }
    grow(page, added);
  }
}

void ByteSet::remove(std::size_t offset, std::size_t bytes) {
  for (const std::size_t end = std::min(offset + bytes, pages_.size() * page_bytes); offset < end;) {
    Page& page = pages_[offset / page_bytes];
    const std::size_t begin = offset % page_bytes, length = std::min(end - offset, page_bytes - begin);
    offset += length;
    std::size_t removed = page.count;
    if (removed != 0 && length != page_bytes) {
      Bits& bits = page.own_bits();
      if (page.count == page_bytes) bits.fill(every_bit);
      removed = 0;
      each_word(begin, begin + length, [&](std::size_t word, std::uint64_t mask) {
        removed += std::popcount(bits[word] & mask);
        bits[word] &= ~mask;
      });
    }
    page.count -= removed;
    count_ -= removed;
    if (page.count == 0) page.bits.reset();
  }
}

std::vector<std::pair<std::size_t, std::size_t>> ByteSet::ranges(std::size_t offset,
                                                                 std::size_t bytes) const {
  std::vector<std::pair<std::size_t, std::size_t>> found;
  const auto append = [&](std::size_t begin, std::size_t length) {
    if (found.empty() || found.back().second != begin) found.emplace_back(begin, begin);
    found.back().second += length;
  };
  for (const std::size_t end = std::min(offset + bytes, pages_.size() * page_bytes); offset < end;) {
    const Page& page = pages_[offset / page_bytes];
    const std::size_t begin = offset % page_bytes, length = std::min(end - offset, page_bytes - begin);
    if (page.count == page_bytes) {
      append(offset, length);
    } else if (page.count != 0) {
      each_word(begin, begin + length, [&](std::size_t word, std::uint64_t mask) {
        for (std::uint64_t rest = page.word(word) & mask; rest != 0;) {
          const int first = std::countr_zero(rest), run = std::countr_one(rest >> first);
          append(offset - begin + word * 64 + first, run);
          rest &= ~(every_bit >> (64 - run) << first);
        }
      });
    }
    offset += length;
  }
  return found;
}

bool ByteSet::contains(std::size_t offset, std::size_t bytes) const {
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t index = offset / page_bytes, begin = offset % page_bytes;
    const std::size_t length = std::min(end - offset, page_bytes - begin);
    offset += length;
    if (index >= pages_.size()) return false;
    const Page& page = pages_[index];
    if (page.count == page_bytes) continue;
    std::uint64_t missing = 0;
    each_word(begin, begin + length,
              [&](std::size_t word, std::uint64_t mask) { missing |= mask & ~page.word(word); });
    if (missing != 0) return false;
  }
  return true;
}

std::optional<std::size_t> ByteSet::first(const ByteSet& other, bool is_in_other) const {
  const Page none;
  for (std::size_t index = 0; index < pages_.size(); ++index) {
    const Page& page = pages_[index];
    const Page& theirs = index < other.pages_.size() ? other.pages_[index] : none;
    if (page.count == 0 || theirs.count == (is_in_other ? 0 : page_bytes)) continue;
    for (std::size_t word = 0; word < page_bytes / 64; ++word) {
      const std::uint64_t found = page.word(word) & (is_in_other ? theirs.word(word) : ~theirs.word(word));
      if (found != 0) return index * page_bytes + word * 64 + std::countr_zero(found);
    }
  }
  return std::nullopt;
}

std::optional<std::size_t> ByteSet::first_common(const ByteSet& other) const { return first(other, true); }
std::optional<std::size_t> ByteSet::first_outside(const ByteSet& other) const { return first(other, false); }

}  // namespace crossref::sim
