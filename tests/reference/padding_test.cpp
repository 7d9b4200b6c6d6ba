#include "reference/padding.h"

#include <gmock/gmock.h>

#include "tests/support/arrays.h"

namespace crossref::test {
namespace {

using testing::ElementsAre;

TEST(ReplicationPad, RepeatsEdgesAndCrops) {
  const Array y = reference::replication_pad2d(
                      {{"self", wholes({1, 2, 3}, {0, 1, 2, 3, 4, 5})}, {"padding", Shape{-1, 1, 1, 0}}})[0]
                      .value;
  EXPECT_THAT(y.sizes, ElementsAre(1, 3, 3));
  EXPECT_THAT(y.whole, ElementsAre(1, 2, 2, 1, 2, 2, 4, 5, 5));
}

}  // namespace
}  // namespace crossref::test
