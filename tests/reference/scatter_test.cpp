#include "reference/scatter.h"

#include <gmock/gmock.h>

#include <cmath>

#include "reference/embedding.h"
#include "reference/gather.h"
#include "tests/support/arrays.h"

namespace crossref::scatter_test {
namespace {

using reference::applied;
using test::reals;
using test::wholes;
using testing::ElementsAre;
namespace updates = reference::updates;

TEST(Gather, TakesAnIndexThatIsSmallerThanSelf) {
  const Args args = {
      {"self", wholes({2, 3}, {1, 2, 3, 4, 5, 6})}, {"dim", 0}, {"index", wholes({1, 2}, {1, 0})}};
  EXPECT_THAT(reference::gather(args)[0].value.whole, ElementsAre(4, 2));
  EXPECT_THROW(reference::gather(args.with({{"index", wholes({1, 1}, {-1})}})), Invalid);
}

TEST(Searchsorted, PutsEqualValuesOnTheChosenSideAndNanLast) {
  const Args args = {{"sorted_sequence", reals({3}, {1, 2, 2})},
                     {"self", reals({2}, {2, NAN})},
                     {"out_int32", false},
                     {"right", false}};
  EXPECT_THAT(reference::searchsorted(args)[0].value.whole, ElementsAre(1, 3));
  EXPECT_THAT(reference::searchsorted(args.with({{"side", "right"}}))[0].value.whole, ElementsAre(3, 3));
  EXPECT_THAT(
      reference::searchsorted(args.with({{"sorted_sequence", reals({3}, {1, NAN, NAN})}}))[0].value.whole,
      ElementsAre(1, 1));
}

Args two_into_one() {
  return {{"self", wholes({2}, {10, 20})},
          {"dim", 0},
          {"index", wholes({2}, {0, 0})},
          {"src", wholes({2}, {-1, -2})}};
}

TEST(Scatter, TakesAnyOneOfTheValuesForAnElementAndNoOther) {
  const reference::Updates all = updates::scatter(two_into_one());
  for (const auto& [got, settled] : {std::pair{-1, -1}, {-2, -2}, {10, -2}}) {
    Output want = applied(all);
    reference::settle_replacements(all, wholes({2}, {got, 20}), want);
    EXPECT_THAT(want.value.whole, ElementsAre(settled, 20));
    EXPECT_TRUE(want.leeway.empty());
  }
}

TEST(Scatter, AnIntegerMeanRoundsDownAndLeavesOtherElementsAlone) {
  const auto mean = [](bool include_self) {
    return applied(
               updates::scatter(two_into_one().with({{"reduce", "mean"}, {"include_self", include_self}})))
        .value.whole;
  };
  EXPECT_THAT(mean(true), ElementsAre(2, 20));
  EXPECT_THAT(mean(false), ElementsAre(-2, 20));
}

TEST(IndexAdd, ScalesTheSourceOnly) {
  const Args args = {{"self", reals({2, 2}, {1, 2, 3, 4})},
                     {"dim", 1},
                     {"index", wholes({1}, {1})},
                     {"source", reals({2, 1}, {10, 20})},
                     {"alpha", 0.5}};
  EXPECT_THAT(applied(updates::index_add(args)).value.real, ElementsAre(1, 7, 3, 14));
}

TEST(MaskedScatter, TakesTheSourceInOrder) {
  const Args args = {{"self", wholes({2, 2}, {1, 2, 3, 4})},
                     {"mask", wholes({2}, {0, 1}, DType::boolean)},
                     {"source", wholes({3}, {7, 8, 9})}};
  EXPECT_THAT(applied(updates::masked_scatter(args)).value.whole, ElementsAre(1, 7, 3, 8));
}

TEST(EmbeddingBag, PaddingDoesNotCountInAMean) {
  const Outputs y = reference::embedding_bag({{"weight", reals({3, 1}, {1, 100, 5})},
                                              {"indices", wholes({4}, {0, 1, 2, 1})},
                                              {"offsets", wholes({2}, {0, 3})},
                                              {"mode", 1},
                                              {"include_last_offset", false},
                                              {"padding_idx", 1}});
  EXPECT_THAT(y[0].value.real, ElementsAre(3, 0));
  EXPECT_THAT(y[1].value.whole, ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(y[2].value.whole, ElementsAre(2, 0));
}

TEST(EmbeddingBag, ASampleWeightsGradientIsItsRowTimesItsBagsGradient) {
  const Args args = {{"grad", reals({3, 2}, {1, 2, 7, 7, 3, 4})},
                     {"weight", reals({2, 2}, {1, 10, 100, 1000})},
                     {"indices", wholes({3}, {1, 0, 1})},
                     {"offsets", wholes({3}, {0, 2, 2})},
                     {"offset2bag", wholes({0}, {})},
                     {"mode", 0},
                     {"padding_idx", 0}};
  EXPECT_THAT(reference::embedding_bag_per_sample_weights_backward(args)[0].value.real,
              ElementsAre(2100, 0, 4300));
}

TEST(EmbeddingBackward, DividesEachRowByItsOwnFrequency) {
  const Args args = {{"grad_output", reals({3, 1}, {1, 2, 5})},
                     {"indices", wholes({3}, {2, 0, 2})},
                     {"num_weights", 3},
                     {"padding_idx", -1},
                     {"scale_grad_by_freq", true}};
  EXPECT_THAT(reference::embedding_dense_backward(args)[0].value.real, ElementsAre(2, 0, 3));
}

}  // namespace
}  // namespace crossref::scatter_test
