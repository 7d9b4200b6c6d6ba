#include "sim/memory/byte_set.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace crossref::sim {
namespace {

TEST(ByteSet, RangesAndRemovalsAgreeWithAPlainArray) {
  constexpr std::size_t size = 200'000;
  std::mt19937 random(1);
  const auto draw = [&] {
    const std::size_t offset = random() % size, longest = random() % 2 == 0 ? 100 : size;
    return std::pair(offset, std::min(random() % longest, size - offset));
  };
  ByteSet set;
  std::vector<char> plain(size);
  for (int step = 0; step < 200; ++step) {
    const ByteSet copy = set;
    const auto before = copy.ranges(0, size);
    const auto [offset, bytes] = draw();
    const bool adds = random() % 2 == 0;
    adds ? set.add(offset, bytes) : set.remove(offset, bytes);
    std::fill_n(plain.data() + offset, bytes, adds ? 1 : 0);

    const auto [from, length] = draw();
    std::vector<std::pair<std::size_t, std::size_t>> expected;
    for (std::size_t at = from; at < from + length; ++at) {
      if (plain[at] == 0) continue;
      if (expected.empty() || expected.back().second != at) expected.emplace_back(at, at);
      ++expected.back().second;
    }
    ASSERT_EQ(set.ranges(from, length), expected) << "step " << step;
    ASSERT_EQ(set.count(), std::ranges::count(plain, 1)) << "step " << step;
    ASSERT_EQ(copy.ranges(0, size), before) << "a copy changed at step " << step;
  }
}

}  // namespace
}  // namespace crossref::sim
