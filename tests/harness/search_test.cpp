#include "models/search.h"

#include <gtest/gtest.h>

#include <cmath>

namespace crossref {
namespace {

using namespace crossref::models;

TEST(Search, FindsEveryRangeInTwoLogNQuestions) {
  for (std::size_t count = 1; count <= 40; ++count) {
    for (std::size_t begin = 0; begin < count; ++begin) {
      for (std::size_t end = begin + 1; end <= count; ++end) {
        int asked = 0;
        const Range found = narrow(count, [&](Range range) {
          ++asked;
          return range.begin <= begin && end <= range.end;
        });
        ASSERT_EQ(found, (Range{begin, end}));
        ASSERT_LE(asked, 2 * std::ceil(std::log2(count)));
      }
    }
  }
}

TEST(Search, OfTwoFaultsFindsTheFirstAlone) {
  const auto has = [](Range range, std::size_t node) { return range.begin <= node && node < range.end; };
  EXPECT_EQ(narrow(100, [&](Range range) { return has(range, 30) || has(range, 70); }), (Range{30, 31}));
}

}  // namespace
}  // namespace crossref
