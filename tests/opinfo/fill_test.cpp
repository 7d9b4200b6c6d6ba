#include "opinfo/case/fill.h"

#include <gmock/gmock.h>

#include <cmath>

#include "opinfo/case/strides.h"
#include "opinfo/layout.h"

namespace crossref::fill_test {
namespace {

using testing::ElementsAre;

TEST(Fill, NormalHasUnitVarianceAndLongTails) {
  const Array array = generate(fill::normal(), DType::float64, {200000}, 0, "self");
  double sum = 0;
  double squares = 0;
  double largest = 0;
  for (const double value : array.real) {
    sum += value;
    squares += value * value;
    largest = std::max(largest, std::abs(value));
  }
  EXPECT_NEAR(sum / 200000, 0, 0.01);
  EXPECT_NEAR(squares / 200000, 1, 0.01);
  EXPECT_GT(largest, 4);
}

TEST(Fill, DependsOnSeedNameAndIndexAlone) {
  const auto first = [](uint64_t seed, const char* name, const Shape& sizes) {
    return generate(fill::normal(), DType::float64, sizes, seed, name).real[5];
  };
  EXPECT_EQ(first(1, "a", {6}), first(1, "a", {40, 3}));
  EXPECT_NE(first(1, "a", {6}), first(2, "a", {6}));
  EXPECT_NE(first(1, "a", {6}), first(1, "b", {6}));
}

// Stored cases name their fills, so these bits are part of the case format.
TEST(Fill, KeepsItsBits) {
  const auto two = [](const Fill& fill) { return generate(fill, DType::float64, {2}, 7, "self").real; };
  EXPECT_THAT(two(fill::normal()), ElementsAre(0.30721969525228565, 1.6245562274151302));
  EXPECT_THAT(two(fill::uniform(0, 1)), ElementsAre(0.19773495720900613, 0.7320748300504151));
  EXPECT_THAT(two(fill::integers(0, 999)), ElementsAre(458, 597));
  EXPECT_THAT(two(fill::exponents(-8, 8)), ElementsAre(443.41115649290623, 23.440067503594648));
}

TEST(Fill, IntegersIncludeBothBoundsAndKeepAllDigits) {
  EXPECT_THAT(generate(fill::integers(INT64_MAX - 1, INT64_MAX), DType::int64, {64}, 0, "x").whole,
              testing::AllOf(testing::Contains(INT64_MAX), testing::Contains(INT64_MAX - 1),
                             testing::Each(testing::Ge(INT64_MAX - 1))));
}

TEST(Fill, ValuesRepeatAndPatchesCountFromTheEnd) {
  const Fill fill = fill::values({1.0, 2.0}).patched({.start = -3, .count = 9, .step = 2, .value = 0.5});
  EXPECT_THAT(generate(fill, DType::float32, {5}, 0, "x").real, ElementsAre(1, 2, 0.5, 2, 0.5));
}

TEST(Strides, SizeOneDimensionsAndEmptyTensorsDoNotCount) {
  EXPECT_TRUE(same_strides({3, 1}, {1, 1}, {1, 99}));
  EXPECT_TRUE(same_strides({0, 4}, {4, 1}, {1, 7}));
  EXPECT_FALSE(same_strides({3, 2}, {2, 1}, {1, 3}));
}

TEST(Strides, ChannelsLastIsSuggestedByTheOrderOfStrides) {
  EXPECT_TRUE(suggests_channels_last({2, 3, 4, 5}, {120, 2, 30, 6}));
  EXPECT_FALSE(suggests_channels_last({2, 3, 4, 5}, {60, 20, 5, 1}));
  EXPECT_FALSE(suggests_channels_last({2, 1, 1, 1}, {1, 1, 1, 1}));
}

TEST(LayoutRule, TheFirstOperandWithAnOrderDecides) {
  const Shape sizes = {3, 4};
  const auto strides = [&](const Shape& a, const Shape& b) {
    const Args args = {{"a", Array{.sizes = sizes, .strides = a}},
                       {"b", Array{.sizes = sizes, .strides = b}}};
    return layout::like_operands({"a", "b"})({args, 0, sizes, "cpu"}).strides.at(0);
  };
  EXPECT_THAT(strides({2, 6}, {4, 1}), ElementsAre(1, 3));
  EXPECT_THAT(strides({4, 1}, {1, 3}), ElementsAre(4, 1));
  EXPECT_THAT(strides({0, 1}, {1, 3}), ElementsAre(1, 3));
}

}  // namespace
}  // namespace crossref::fill_test
