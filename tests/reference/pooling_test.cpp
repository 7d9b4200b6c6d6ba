#include "reference/pooling.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/arrays.h"

namespace crossref::test {
namespace {

using testing::ElementsAre;
using testing::IsNan;

TEST(MaxPool, NanWinsAndPaddingNeverDoes) {
  const Args args = {{"self", reals({1, 1, 4}, {-HUGE_VAL, NAN, 7, -2})},
                     {"kernel_size", Shape{1, 2}},
                     {"stride", Shape{}},
                     {"padding", Shape{0, 1}}};
  const Outputs y = reference::max_pool2d(args);
  EXPECT_THAT(y[0].value.real, ElementsAre(-HUGE_VAL, IsNan(), -2));
  EXPECT_THAT(y[1].value.whole, ElementsAre(0, 1, 3));
}

TEST(MaxPool, CeilModeAddsNoWindowThatStartsPastTheInput) {
  const Args args = {
      {"self", reals({1, 1, 3}, {1, 2, 3})}, {"kernel_size", Shape{1, 2}}, {"ceil_mode", true}};
  EXPECT_THAT(reference::max_pool2d(args)[0].value.real, ElementsAre(2, 3));
  EXPECT_THAT(reference::max_pool2d(args.with({{"padding", Shape{0, 1}}}))[0].value.real, ElementsAre(1, 3));
}

TEST(MaxPool, AnIndexMustSelectTheMaximumInItsOwnWindow) {
  const Args args = {{"self", reals({1, 1, 8}, {5, 5, 5, 5, 5, 4, 5, 5})}, {"kernel_size", Shape{1, 2}}};
  Outputs want = reference::max_pool2d(args);
  reference::settle_max_pool2d(args, {want[0].value, wholes({1, 1, 4}, {1, 0, 5, 1 << 30})}, want);
  EXPECT_THAT(want[1].value.whole, ElementsAre(1, 2, 4, 6));
}

TEST(MaxPool, GradientsOfOverlappingWindowsAddUp) {
  const Args args = {{"grad_output", reals({1, 1, 3}, {1, 2, 4})},
                     {"self", reals({1, 1, 4}, {0, 0, 0, 0})},
                     {"kernel_size", Shape{1, 2}},
                     {"stride", Shape{1}},
                     {"indices", wholes({1, 1, 3}, {1, 1, 3})}};
  EXPECT_THAT(reference::max_pool2d_backward(args)[0].value.real, ElementsAre(0, 3, 0, 4));
  EXPECT_EQ(reference::max_pool_backward_terms(args, 2), 2);
  EXPECT_THROW(reference::max_pool2d_backward(args.with({{"indices", wholes({1, 1, 3}, {1, 1, 99})}})),
               Undefined);
}

TEST(AdaptivePool, WindowsOverlapWhereSizesDoNotDivide) {
  const Args args = {{"self", reals({1, 1, 1, 5}, {1, 2, 6, 4, 11})}, {"output_size", Shape{1, 1, 3}}};
  EXPECT_THAT(reference::adaptive_avg_pool3d(args)[0].value.real, ElementsAre(1.5, 4, 7.5));
  EXPECT_THAT(reference::adaptive_max_pool3d(args)[1].value.whole, ElementsAre(1, 2, 4));
  EXPECT_EQ(reference::adaptive_pool3d_terms(args), 3);
}

TEST(AvgPool, PaddingMayCountButAnOverhangNeverDoes) {
  const Args args = {{"self", reals({1, 1, 4}, {6, 12, 18, 24})},
                     {"kernel_size", Shape{1, 3}},
                     {"stride", Shape{1, 2}},
                     {"padding", Shape{0, 1}},
                     {"ceil_mode", true},
                     {"count_include_pad", true}};
  const auto means = [&](const Args& changes) {
    return reference::avg_pool2d(args.with(changes))[0].value.real;
  };
  EXPECT_THAT(means({}), ElementsAre(6, 18, 12));
  EXPECT_THAT(means({{"count_include_pad", false}}), ElementsAre(9, 18, 24));
  EXPECT_THAT(means({{"divisor_override", 6}}), ElementsAre(3, 9, 4));
}

TEST(AvgPool, AdaptiveWindowsOfAPlaneOverlap) {
  const Args args = {{"self", reals({1, 2, 3}, {1, 2, 3, 5, 8, 11})}, {"output_size", Shape{1, 2}}};
  EXPECT_THAT(reference::adaptive_avg_pool2d(args)[0].value.real, ElementsAre(4, 6));
}

}  // namespace
}  // namespace crossref::test
