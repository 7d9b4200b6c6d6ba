#include "reference/pooling.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/arrays.h"

namespace crossref::test::pooling_test {
namespace {

using testing::ElementsAre;
using testing::IsNan;

TEST(MaxPool, NanWinsAndPaddingNeverDoes) {
  const Args args = {{"self", reals({1, 1, 4}, {-HUGE_VAL, NAN, 7, -2})},
                     {"kernel_size", Shape{1, 2}},
                     {"stride", Shape{}},
                     {"padding", Shape{0, 1}}};
  const Outputs y = reference::max_pool(args, 2);
  EXPECT_THAT(y[0].value.real, ElementsAre(-HUGE_VAL, IsNan(), -2));
  EXPECT_THAT(y[1].value.whole, ElementsAre(0, 1, 3));
}

TEST(MaxPool, CeilModeAddsNoWindowThatStartsPastTheInput) {
  const Args args = {
      {"self", reals({1, 1, 3}, {1, 2, 3})}, {"kernel_size", Shape{1, 2}}, {"ceil_mode", true}};
  EXPECT_THAT(reference::max_pool(args, 2)[0].value.real, ElementsAre(2, 3));
  EXPECT_THAT(reference::max_pool(args.with({{"padding", Shape{0, 1}}}), 2)[0].value.real, ElementsAre(1, 3));
}

TEST(MaxPool, AnIndexMustSelectTheMaximumInItsOwnWindow) {
  const Args args = {{"self", reals({1, 1, 8}, {5, 5, 5, 5, 5, 4, 5, 5})}, {"kernel_size", Shape{1, 2}}};
  Outputs want = reference::max_pool(args, 2);
  reference::settle_max_pool(args, 2, {want[0].value, wholes({1, 1, 4}, {1, 0, 5, 1 << 30})}, want);
  EXPECT_THAT(want[1].value.whole, ElementsAre(1, 2, 4, 6));
}

TEST(MaxPool, GradientsOfOverlappingWindowsAddUp) {
  const Args args = {{"grad_output", reals({1, 1, 3}, {1, 2, 4})},
                     {"self", reals({1, 1, 4}, {0, 0, 0, 0})},
                     {"kernel_size", Shape{1, 2}},
                     {"stride", Shape{1}},
                     {"indices", wholes({1, 1, 3}, {1, 1, 3})}};
  EXPECT_THAT(reference::max_pool_backward(args, 2)[0].value.real, ElementsAre(0, 3, 0, 4));
  EXPECT_EQ(reference::max_pool_backward_terms(args, 2), 2);
  EXPECT_THROW(reference::max_pool_backward(args.with({{"indices", wholes({1, 1, 3}, {1, 1, 99})}}), 2),
               Undefined);
}

TEST(AdaptivePool, WindowsOverlapWhereSizesDoNotDivide) {
  const Args args = {{"self", reals({1, 1, 1, 5}, {1, 2, 6, 4, 11})}, {"output_size", Shape{1, 1, 3}}};
  EXPECT_THAT(reference::adaptive_avg_pool(args, 3)[0].value.real, ElementsAre(1.5, 4, 7.5));
  EXPECT_THAT(reference::adaptive_max_pool(args, 3)[1].value.whole, ElementsAre(1, 2, 4));
  EXPECT_EQ(reference::pool_terms(args, 3), 3);
}

TEST(AvgPool, PaddingMayCountButAnOverhangNeverDoes) {
  const Args args = {{"self", reals({1, 1, 4}, {6, 12, 18, 24})},
                     {"kernel_size", Shape{1, 3}},
                     {"stride", Shape{1, 2}},
                     {"padding", Shape{0, 1}},
                     {"ceil_mode", true},
                     {"count_include_pad", true}};
  const auto means = [&](const Args& changes) {
    return reference::avg_pool(args.with(changes), 2)[0].value.real;
  };
  EXPECT_THAT(means({}), ElementsAre(6, 18, 12));
  EXPECT_THAT(means({{"count_include_pad", false}}), ElementsAre(9, 18, 24));
  EXPECT_THAT(means({{"divisor_override", 6}}), ElementsAre(3, 9, 4));
}

TEST(AvgPool, AdaptiveWindowsOfAPlaneOverlap) {
  const Args args = {{"self", reals({1, 2, 3}, {1, 2, 3, 5, 8, 11})}, {"output_size", Shape{1, 2}}};
  EXPECT_THAT(reference::adaptive_avg_pool(args, 2)[0].value.real, ElementsAre(4, 6));
}

TEST(AvgPool, GradientsAreSharedAmongTheElementsOfEachWindow) {
  const Args args = {{"grad_output", reals({1, 2}, {6, 12})}, {"self", reals({1, 3}, {0, 0, 0})}};
  EXPECT_THAT(reference::adaptive_avg_pool_backward(args, 1)[0].value.real, ElementsAre(3, 9, 6));
  const Args fixed =
      args.with({{"kernel_size", 3}, {"stride", 2}, {"padding", 1}, {"count_include_pad", true}});
  EXPECT_THAT(reference::avg_pool_backward(fixed, 1)[0].value.real, ElementsAre(2, 6, 4));
  EXPECT_EQ(reference::avg_pool_backward_terms(fixed, 1), 2);
}

TEST(AvgPool, IntegerMeansAreCutOffTowardsZero) {
  const Args args = {
      {"self", wholes({1, 4}, {1, 2, -1, -2})}, {"kernel_size", 2}, {"count_include_pad", true}};
  EXPECT_THAT(reference::avg_pool(args, 1)[0].value.whole, ElementsAre(1, -1));
}

TEST(FractionalPool, EachChannelsDrawMovesItsWindows) {
  const Args args = {{"self", reals({2, 1, 5}, {0, 1, 2, 3, 4, 0, 1, 2, 3, 4})},
                     {"kernel_size", Shape{1, 2}},
                     {"output_size", Shape{1, 3}},
                     {"random_samples", reals({1, 2, 2}, {0, 0.5, 0.5, 0})}};
  EXPECT_THAT(reference::fractional_max_pool(args, 2)[0].value.real, ElementsAre(1, 2, 4, 1, 3, 4));
}

TEST(MaxUnpool, AnIndexIsAPlaceInItsOwnChannel) {
  const Args args = {{"self", reals({2, 1, 1}, {5, 7})},
                     {"indices", wholes({2, 1, 1}, {1, 0})},
                     {"output_size", Shape{1, 2}}};
  EXPECT_THAT(reference::max_unpool(args, 2)[0].value.real, ElementsAre(0, 5, 7, 0));
  EXPECT_THROW(reference::max_unpool(args.with({{"indices", wholes({2, 1, 1}, {2, 0})}}), 2), Invalid);
}

}  // namespace
}  // namespace crossref::test::pooling_test
