#include "reference/views.h"

#include <gmock/gmock.h>

#include <numeric>

#include "reference/rearrange.h"
#include "tests/support/arrays.h"

namespace crossref::views_test {
namespace {

using reference::viewed;
using test::wholes;
using testing::ElementsAre;
namespace views = reference::views;

/// What the formula gives for a `self` in which each element is its own row-major index.
Shape of_counting(const Formula& formula, const Shape& sizes, const Args& rest) {
  Shape values(numel(sizes));
  std::iota(values.begin(), values.end(), 0);
  return formula(rest.with({{"self", wholes(sizes, values)}}))[0].value.whole;
}

TEST(Views, ADiagonalsOffsetCountsAlongTheSecondDimension) {
  const Formula diagonal = viewed(views::diagonal);
  EXPECT_THAT(of_counting(diagonal, {2, 3}, {{"offset", 1}, {"dim1", 0}, {"dim2", 1}}), ElementsAre(1, 5));
  EXPECT_THAT(of_counting(diagonal, {2, 3}, {{"offset", 1}, {"dim1", 1}, {"dim2", 0}}), ElementsAre(3));
}

TEST(Views, ASliceClampsItsEnds) {
  const Args range = {{"dim", 0}, {"start", -4}, {"end", INT64_MAX}, {"step", 3}};
  EXPECT_THAT(of_counting(viewed(views::slice), {6}, range), ElementsAre(2, 5));
  EXPECT_THAT(
      of_counting(reference::view_replaced(views::slice), {6}, range.with({{"src", wholes({2}, {8, 9})}})),
      ElementsAre(0, 1, 8, 3, 4, 9));
}

TEST(Views, UnfoldDropsAPartialWindow) {
  EXPECT_THAT(of_counting(viewed(views::unfold), {6}, {{"dimension", 0}, {"size", 3}, {"step", 2}}),
              ElementsAre(0, 1, 2, 2, 3, 4));
}

TEST(AsStrided, ReadsTheStorageAndLeavesItsGapsOpen) {
  Array self = wholes({2}, {7, 8});
  self.strides = {2};
  const Args args = {{"self", self}, {"size", Shape{3}}, {"stride", Shape{1}}};
  const Output y = reference::as_strided(args)[0];
  EXPECT_THAT(y.value.whole, ElementsAre(7, testing::_, 8));
  EXPECT_THAT(y.leeway, ElementsAre(Leeway::none, Leeway::any, Leeway::none));
  EXPECT_THROW(reference::as_strided(args.with({{"storage_offset", 1}})), Invalid);
}

TEST(Rearrange, FlipsRollsAndRepeats) {
  EXPECT_THAT(of_counting(reference::flip, {2, 3}, {{"dims", Shape{-1}}}), ElementsAre(2, 1, 0, 5, 4, 3));
  EXPECT_THAT(of_counting(reference::roll, {2, 3}, {{"shifts", Shape{-5}}}), ElementsAre(5, 0, 1, 2, 3, 4));
  EXPECT_THAT(of_counting(reference::repeat, {2, 1}, {{"repeats", Shape{2, 2}}}),
              ElementsAre(0, 0, 1, 1, 0, 0, 1, 1));
}

TEST(Rearrange, TrianglesKeepTheirDiagonal) {
  EXPECT_THAT(of_counting(reference::tril, {2, 3}, {{"diagonal", 0}}), ElementsAre(0, 0, 0, 3, 4, 0));
  EXPECT_THAT(of_counting(reference::triu, {2, 3}, {{"diagonal", 1}}), ElementsAre(0, 1, 2, 0, 0, 5));
}

TEST(Rearrange, ShufflesInterleaveChannels) {
  EXPECT_THAT(of_counting(reference::pixel_shuffle, {4, 1, 2}, {{"upscale_factor", 2}}),
              ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_THAT(of_counting(reference::pixel_unshuffle, {1, 2, 4}, {{"downscale_factor", 2}}),
              ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_THAT(of_counting(reference::channel_shuffle, {1, 6, 1}, {{"groups", 2}}),
              ElementsAre(0, 3, 1, 4, 2, 5));
}

}  // namespace
}  // namespace crossref::views_test
