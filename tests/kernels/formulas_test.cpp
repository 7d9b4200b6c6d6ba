// Values worked by hand, for the conventions on which a kernel and its reference could be wrong together.
#include "kernels/formulas.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/arrays.h"

namespace fused::formula {
namespace {

using crossref::DType;
using crossref::Invalid;
using crossref::Shape;
using crossref::test::reals;
using crossref::test::wholes;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

auto near(double value) { return DoubleNear(value, 1e-12); }

TEST(FusedFormula, RmsNormTakesTheSumAsItIsStored) {
  // bfloat16 rounds 256 + 1 to 256, so both elements of the row are equal.
  const auto row = [](double a, double b) { return reals({2}, {a, b}, DType::bfloat16); };
  const Outputs all =
      add_rms_norm({{"input", row(256, 255)}, {"residual", row(1, 1)}, {"weight", row(1, 3)}, {"eps", 0.0}});
  EXPECT_THAT(all[0].value.real, ElementsAre(near(1), near(3)));
  EXPECT_THAT(all[1].value.real, ElementsAre(257, 256));
}

TEST(FusedFormula, LayerNormSavesFloat32Statistics) {
  const Outputs all = layer_norm({{"input", reals({1, 2}, {1, 5}, DType::float16)}, {"eps", 0.0}});
  EXPECT_THAT(all[0].value.real, ElementsAre(-1, 1));
  EXPECT_THAT(all[1].value.real, ElementsAre(3));
  EXPECT_THAT(all[2].value.real, ElementsAre(0.5));
  EXPECT_EQ(all[2].value.dtype, DType::float32);
  EXPECT_FALSE(all[2].other_dtype);
}

TEST(FusedFormula, SoftmaxKeepsWhatTheMaskMarksAndZeroesAHiddenRow) {
  const Outputs all = scaled_masked_softmax({{"input", reals({2, 3}, {0, NAN, 2 * std::log(3), 1, 2, 3})},
                                             {"mask", wholes({2, 3}, {1, 0, 1, 0, 0, 0}, DType::boolean)},
                                             {"scale", 0.5}});
  EXPECT_THAT(all[0].value.real, ElementsAre(near(0.25), 0, near(0.75), 0, 0, 0));
}

TEST(FusedFormula, CrossEntropyIsZeroIfIgnoredAndNanOutOfRange) {
  const Outputs all = cross_entropy({{"logits", reals({3, 2}, {0, std::log(3), NAN, NAN, 1, 2})},
                                     {"target", wholes({3}, {0, -100, 2})},
                                     {"ignore_index", -100}});
  EXPECT_THAT(all[0].value.real, ElementsAre(near(std::log(4)), 0, IsNan()));
}

TEST(FusedFormula, TheFirstHalfOfARowIsTheGate) {
  const Outputs all = silu_and_mul({{"input", reals({1, 4}, {std::log(3), 0, 4, 7})}});
  EXPECT_THAT(all[0].value.real, ElementsAre(near(3 * std::log(3)), 0));
  EXPECT_THROW(silu_and_mul({{"input", reals({3}, {1, 2, 3})}}), Invalid);
}

TEST(FusedFormula, RotaryEmbeddingPairsHalvesOrNeighboursAndCopiesTheRest) {
  // A quarter turn for the first pair, and none for the second.
  const Args args = {{"input", reals({1, 1, 1, 5}, {1, 2, 3, 4, 5})},
                     {"cos", reals({1, 2}, {0, 1})},
                     {"sin", reals({1, 2}, {1, 0})}};
  EXPECT_THAT(rotary_embedding(args.with({{"interleaved", false}}))[0].value.real,
              ElementsAre(-3, 2, 1, 4, 5));
  EXPECT_THAT(rotary_embedding(args.with({{"interleaved", true}}))[0].value.real,
              ElementsAre(-2, 1, 3, 4, 5));
}

TEST(FusedFormula, TheBiasComesBeforeTheReluWhichKeepsNan) {
  const Outputs all = conv_bias_relu({{"input", reals({1, 1, 1, 3}, {1, 3, NAN})},
                                      {"weight", reals({1, 1, 1, 1}, {2})},
                                      {"bias", reals({1}, {-4})}});
  EXPECT_THAT(all[0].value.real, ElementsAre(0, 2, IsNan()));
}

TEST(FusedFormula, AnyIndexOfAWindowThatTheReluFlattensIsRight) {
  const Args args = {
      {"self", reals({1, 1, 4}, {-1, -2, 5, 3})}, {"kernel_size", Shape{1, 2}}, {"stride", Shape{}}};
  Outputs want = relu_max_pool2d(args);
  EXPECT_THAT(want[0].value.real, ElementsAre(0, 5));
  settle_relu_max_pool2d(args, {want[0].value, wholes({1, 1, 2}, {1, 3})}, want);
  EXPECT_THAT(want[1].value.whole, ElementsAre(1, 2));
}

TEST(FusedFormula, AttentionSharesKeyHeadsAndAppliesBothMasks) {
  // The scores are equal. Query 0 sees only key 0, which the mask hides; query 1 is left with key 1.
  const Outputs all = attention({{"query", reals({1, 2, 2, 1}, {0, 0, 0, 0})},
                                 {"key", reals({1, 1, 3, 1}, {1, 1, 1})},
                                 {"value", reals({1, 1, 3, 1}, {10, 20, 30})},
                                 {"attn_mask", wholes({3}, {0, 1, 1}, DType::boolean)},
                                 {"is_causal", true}});
  EXPECT_THAT(all[0].value.real, ElementsAre(0, 20, 0, 20));
  EXPECT_FALSE(all[0].may_raise);
}

}  // namespace
}  // namespace fused::formula
