// Tests the example ops with crossref's GoogleTest matchers.
#include <ATen/ops/randn.h>
#include <crossref/gtest.h>

namespace {

using namespace crossref::matchers;

TEST(MyOps, ReluTakesATransposedTensor) {
  EXPECT_THAT(Call("my::relu", at::randn({33, 7}).t()), IsLike("aten::relu"));
}

TEST(MyOps, CubeFollowsItsSpec) {
  EXPECT_THAT(Call("my::cube", at::randn({4, 5})), FollowsSpec("cube.json"));
}

TEST(MyOps, ASumIsWithinRoundingNoise) {
  const at::Tensor x = at::randn({8, 1000});
  EXPECT_THAT(x.sum(1), IsWithinNoiseOf([](const auto& inputs) { return inputs[0].sum(1); }, {x}));
}

}  // namespace
