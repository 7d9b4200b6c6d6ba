#include "reference/reduce.h"

#include <gtest/gtest.h>

#include <cmath>

#include "reference/loss.h"
#include "reference/softmax.h"
#include "tests/support/arrays.h"

namespace crossref::reference {
namespace {

using test::reals;
using test::wholes;
using Reals = std::vector<double>;

Args over(const Array& self, const Args::Value& dim) {
  return {{"self", self}, {"dim", dim}, {"keepdim", false}};
}

TEST(Sum, ReducesDimensionsThatAreNotNeighbours) {
  const Args args = over(reals({2, 2, 2}, {1, 2, 4, 8, 16, 32, 64, 128}), Shape{-1, 0});
  const Array got = sum(args.with({{"keepdim", true}}))[0].value;
  EXPECT_EQ(got.real, (Reals{51, 204}));
  EXPECT_EQ(got.sizes, (Shape{1, 2, 1}));
  EXPECT_THROW(sum(args.with({{"dim", Shape{2, -1}}})), Invalid);
}

TEST(Sum, WidensIntegersAndWraps) {
  EXPECT_EQ(sum(over(wholes({2}, {127, 127}, DType::int8), none))[0].value.whole, Shape{254});
  EXPECT_EQ(sum(over(wholes({2}, {INT64_MAX, 1}), none))[0].value.whole, Shape{INT64_MIN});
}

TEST(Sum, CastsBeforeItAdds) {
  const Args args = over(reals({2}, {1.75, 1.75}), 0).with({{"dtype", "int64"}});
  EXPECT_EQ(sum(args)[0].value.whole, Shape{2});
  EXPECT_EQ(cumsum(args)[0].value.whole, (Shape{1, 2}));
  EXPECT_THROW(sum(args.with({{"self", reals({1}, {NAN})}})), Undefined);
}

TEST(Mean, OfNothingIsNaN) { EXPECT_TRUE(std::isnan(mean(over(reals({0}, {}), 0))[0].value.real[0])); }

TEST(Var, DividesByTheCountLessTheCorrectionButNeverByLessThanZero) {
  const Args args = over(reals({3}, {1, 2, 6}), none);
  EXPECT_EQ(var(args)[0].value.real[0], 7);
  EXPECT_EQ(var(args.with({{"correction", -0.5}}))[0].value.real[0], 4);
  EXPECT_EQ(var(args.with({{"correction", 4}}))[0].value.real[0], HUGE_VAL);
}

TEST(Argmax, TakesTheFirstOfEqualsAndPutsNaNAboveInfinity) {
  const Args args = over(reals({3, 3}, {1, 5, 5, HUGE_VAL, NAN, NAN, -0.0, 0.0, -1}), 1);
  EXPECT_EQ(argmax(args)[0].value.whole, (Shape{1, 1, 0}));
  EXPECT_TRUE(std::isnan(amax(args)[0].value.real[1]));
  EXPECT_THROW(amax(over(reals({2, 0}, {}), 1)), Invalid);
}

TEST(Cumsum, RunsAlongAnInnerDimension) {
  EXPECT_EQ(cumsum(over(reals({3, 2}, {1, 2, 3, 4, 5, 6}), 0))[0].value.real, (Reals{1, 2, 4, 6, 9, 12}));
}

/// Whether topk of {7, 3, 9, 3, 1} may return these three indices.
bool topk_accepts(const Shape& indices, bool sorted) {
  const Args args = {
      {"self", reals({5}, {7, 3, 9, 3, 1})}, {"k", 3}, {"dim", 0}, {"largest", true}, {"sorted", sorted}};
  Outputs want = topk(args);
  settle_topk(args, {want[0].value, wholes({3}, indices)}, want);
  return want[1].value.whole == indices;
}

TEST(Topk, TiesAreOpenAndTheOrderOnlyIfUnsorted) {
  EXPECT_TRUE(topk_accepts({2, 0, 1}, true));
  EXPECT_TRUE(topk_accepts({2, 0, 3}, true));
  EXPECT_FALSE(topk_accepts({3, 0, 2}, true));
  EXPECT_TRUE(topk_accepts({3, 0, 2}, false));
}

TEST(Topk, WrongRepeatedAndOutlyingIndicesAreNotAccepted) {
  for (const Shape& indices : {Shape{2, 0, 4}, {2, 1, 3}, {2, 0, 0}, {2, 0, 5}, {2, 0, -2}}) {
    EXPECT_FALSE(topk_accepts(indices, false)) << bracketed(indices);
  }
}

TEST(Softmax, AMaskedElementIsZeroAndAMaskedRowIsNaN) {
  const Args args =
      over(reals({2, 2}, {1e30, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL}), 1).with({{"half_to_float", false}});
  const Reals got = softmax(args)[0].value.real;
  EXPECT_EQ(got[0], 1);
  EXPECT_EQ(got[1], 0);
  EXPECT_TRUE(std::isnan(got[2]));
  EXPECT_EQ(log_softmax(args)[0].value.real[1], -HUGE_VAL);
}

TEST(NllLoss, MeanDividesByTheWeightsOfTheTargetsThatCount) {
  const Args args = {{"self", reals({3, 2}, {-2, NAN, NAN, NAN, NAN, -6})},
                     {"target", wholes({3}, {0, -100, 1})},
                     {"weight", reals({2}, {1, 3})},
                     {"reduction", mean_reduction},
                     {"ignore_index", -100}};
  const Outputs got = nll_loss_forward(args);
  EXPECT_EQ(got[0].value.real, Reals{5});
  EXPECT_EQ(got[1].value.real, Reals{4});
  EXPECT_EQ(nll_loss_forward(args.with({{"reduction", no_reduction}}))[0].value.real, (Reals{2, 0, 18}));
  EXPECT_THROW(nll_loss_forward(args.with({{"ignore_index", 0}})), Invalid);
}

}  // namespace
}  // namespace crossref::reference
