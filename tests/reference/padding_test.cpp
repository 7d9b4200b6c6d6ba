#include "reference/padding.h"

#include <gmock/gmock.h>

#include "tests/support/arrays.h"

namespace crossref::test::padding_test {
namespace {

using reference::PadMode;
using testing::ElementsAre;

TEST(ReplicationPad, RepeatsEdgesAndCrops) {
  const Array y =
      reference::edge_pad({{"self", wholes({1, 2, 3}, {0, 1, 2, 3, 4, 5})}, {"padding", Shape{-1, 1, 1, 0}}},
                          PadMode::replicate, 2)[0]
          .value;
  EXPECT_THAT(y.sizes, ElementsAre(1, 3, 3));
  EXPECT_THAT(y.whole, ElementsAre(1, 2, 2, 1, 2, 2, 4, 5, 5));
}

TEST(ReflectionPad, MirrorsWithoutTheEdge) {
  const Args args = {{"self", reals({1, 3}, {1, 2, 3})}, {"padding", Shape{2, 1}}};
  EXPECT_THAT(reference::edge_pad(args, PadMode::reflect, 1)[0].value.real, ElementsAre(3, 2, 1, 2, 3, 2));
  EXPECT_THROW(reference::edge_pad(args.with({{"padding", Shape{3, 0}}}), PadMode::reflect, 1), Invalid);
  const Args backward = args.with({{"grad_output", reals({1, 6}, {1, 2, 4, 8, 16, 32})}});
  EXPECT_THAT(reference::edge_pad_backward(backward, PadMode::reflect, 1)[0].value.real,
              ElementsAre(4, 42, 17));
}

TEST(ConstantPad, FillsAndCrops) {
  const Args args = {{"self", wholes({1, 3}, {1, 2, 3})}, {"pad", Shape{1, -1, 0, 1}}, {"value", 7.9}};
  EXPECT_THAT(reference::constant_pad(args)[0].value.whole, ElementsAre(7, 1, 2, 7, 7, 7));
}

TEST(CircularPad, WrapsWhatCroppingLeaves) {
  const Args args = {{"self", wholes({1, 4}, {1, 2, 3, 4})}, {"pad", Shape{2, -1}}};
  EXPECT_THAT(reference::circular_pad(args)[0].value.whole, ElementsAre(2, 3, 1, 2, 3));
}

}  // namespace
}  // namespace crossref::test::padding_test
