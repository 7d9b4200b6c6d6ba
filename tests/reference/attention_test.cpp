#include "reference/attention.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/arrays.h"

namespace crossref::test::attention_test {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::IsNan;

/// Two queries and three keys, all of whose scores are equal.
Args level_scores() {
  return {{"query", reals({2, 1}, {0, 0})},
          {"key", reals({3, 1}, {1, 1, 1})},
          {"value", reals({3, 1}, {2, 4, 12})}};
}

Output attend(const Args& args) { return reference::scaled_dot_product_attention(args)[0]; }

TEST(Attention, ACausalMaskStartsAtTheTopLeft) {
  EXPECT_THAT(attend(level_scores().with({{"is_causal", true}})).value.real, ElementsAre(2, 3));
}

TEST(Attention, AMaskedRowIsZeroButANanRowIsNan) {
  const Array mask = wholes({2, 3}, {0, 0, 0, 0, 1, 1}, DType::boolean);
  EXPECT_THAT(attend(level_scores().with({{"attn_mask", mask}})).value.real, ElementsAre(0, 8));
  const Output y = attend(level_scores().with({{"query", reals({2, 1}, {NAN, 0})}}));
  EXPECT_THAT(y.value.real, ElementsAre(IsNan(), DoubleEq(6)));
  EXPECT_TRUE(y.leeway.empty());
}

TEST(Attention, AMaskedNanMayReachTheResultOrNot) {
  for (const char* name : {"key", "value"}) {
    Args args = level_scores().with({{"is_causal", true}});
    args.tensor(name).real[1] = NAN;
    const Output y = attend(args);
    EXPECT_THAT(y.value.real, ElementsAre(2, IsNan()));
    EXPECT_EQ(y.leeway.at(0), Leeway::nonfinite);
  }
}

TEST(Attention, NeighbouringHeadsShareAKey) {
  const Args args = {{"query", reals({4, 1, 1}, {1, 1, 1, 1})},
                     {"key", reals({2, 1, 1}, {1, 1})},
                     {"value", reals({2, 1, 1}, {5, 7})}};
  EXPECT_THAT(attend(args.with({{"enable_gqa", true}})).value.real, ElementsAre(5, 5, 7, 7));
  EXPECT_THROW(attend(args), Invalid);
}

TEST(Attention, TheScaleAppliesBeforeTheMask) {
  const Args args = {{"query", reals({1, 1, 1, 4}, {1, 1, 1, 1})},
                     {"key", reals({1, 1, 1, 4}, {1, 2, 3, 4})},
                     {"value", reals({1, 1, 1, 4}, {0, 0, 0, 0})},
                     {"dropout_p", 0.0},
                     {"attn_mask", reals({1, 1}, {3})}};
  EXPECT_THAT(reference::flash_attention_for_cpu(args)[1].value.real, ElementsAre(8));
}

TEST(Attention, GradientsOfASharedKeyAddUpOverItsHeads) {
  // Both weights are 1/2, so each head's scores have the gradients -1/2 and 1/2 times its grad_out.
  const Args args = {{"grad_out", reals({1, 2, 1, 1}, {1, 3})},
                     {"query", reals({1, 2, 1, 1}, {0, 0})},
                     {"key", reals({1, 1, 2, 1}, {1, 5})},
                     {"value", reals({1, 1, 2, 1}, {2, 4})},
                     {"out", reals({1, 2, 1, 1}, {3, 3})},
                     {"logsumexp", reals({1, 2, 1}, {std::log(2), std::log(2)})},
                     {"dropout_p", 0.0},
                     {"scale", 0.5}};
  const Outputs grads = reference::flash_attention_for_cpu_backward(args);
  EXPECT_THAT(grads[0].value.real, ElementsAre(DoubleEq(1), DoubleEq(3)));
  EXPECT_THAT(grads[1].value.real, ElementsAre(0, 0));
  EXPECT_THAT(grads[2].value.real, ElementsAre(DoubleEq(2), DoubleEq(2)));
}

}  // namespace
}  // namespace crossref::test::attention_test
