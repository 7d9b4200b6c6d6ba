#include "reference/reductions.h"

#include <gtest/gtest.h>

#include <cmath>

#include "reference/loss.h"
#include "reference/norm.h"
#include "reference/order.h"
#include "reference/rescale.h"
#include "reference/scan.h"
#include "reference/softmax.h"
#include "tests/support/arrays.h"

namespace crossref::reference::reduce_test {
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

TEST(Prod, WrapsIntegersAndMultipliesComplexNumbers) {
  EXPECT_EQ(prod(over(wholes({2}, {INT64_MIN + 1, 2}), 0))[0].value.whole, Shape{2});
  EXPECT_EQ(prod(over(reals({2}, {1, 2, 3, 4}, DType::complex64), 0))[0].value.real, (Reals{-5, 10}));
  EXPECT_EQ(prod(over(reals({0}, {}), 0))[0].value.real, Reals{1});
  EXPECT_EQ(cumprod(over(reals({3}, {2, -3, 0.5}), 0))[0].value.real, (Reals{2, -6, -3}));
}

TEST(Nansum, SkipsOnlyNaN) { EXPECT_EQ(nansum(over(reals({3}, {1, NAN, 2}), 0))[0].value.real, Reals{3}); }

TEST(Std, IsTheRootOfTheVarianceInEitherSpelling) {
  const Args args = over(reals({2}, {1, 7}), 0).with({{"unbiased", false}});
  EXPECT_EQ(standard_deviation(args)[0].value.real, Reals{3});
  EXPECT_EQ(var_mean(args)[1].value.real, Reals{4});
}

TEST(Logsumexp, NeitherOverflowsNorMakesNaNOfInfinities) {
  const Args args = over(reals({2, 2}, {1000, 1000, -HUGE_VAL, -HUGE_VAL}), 1);
  EXPECT_EQ(logsumexp(args)[0].value.real, (Reals{1000 + std::log(2), -HUGE_VAL}));
  EXPECT_EQ(logcumsumexp(args)[0].value.real, (Reals{1000, 1000 + std::log(2), -HUGE_VAL, -HUGE_VAL}));
}

TEST(VectorNorm, HasEveryOrder) {
  const Args args = over(reals({3}, {3, 0, -4}), 0);
  for (const auto& [ord, want] : {std::pair{0.0, 2}, {1.0, 7}, {2.0, 5}, {-1.0, 0}, {HUGE_VAL, 4}})
    EXPECT_DOUBLE_EQ(vector_norm(args.with({{"ord", ord}}))[0].value.real[0], want) << ord;
}

TEST(Any, TakesNaNForTrueAndAnEmptyListForNoDimension) {
  const Array x = reals({2}, {NAN, -0.0});
  EXPECT_EQ(any_true(over(x, none))[0].value.whole, Shape{1});
  EXPECT_EQ(all_true(over(x, none))[0].value.whole, Shape{0});
  EXPECT_EQ(any_true(over(x, Shape{}))[0].value.whole, (Shape{1, 0}));
}

TEST(Order, NaNSortsLastButIsAlsoTheMinimumAndTheMedian) {
  const Args args = over(reals({4}, {2, NAN, 1, 2}), 0);
  EXPECT_EQ(sort_along(args.with({{"descending", false}}))[1].value.whole, (Shape{2, 0, 3, 1}));
  EXPECT_EQ(kthvalue(args.with({{"k", 1}}))[1].value.whole, Shape{2});
  EXPECT_EQ(min_along(args)[1].value.whole, Shape{1});
  EXPECT_EQ(median_along(args)[1].value.whole, Shape{1});
  EXPECT_EQ(cummin(args)[1].value.whole, (Shape{0, 1, 1, 1}));
  EXPECT_EQ(median({{"self", reals({4}, {4, 1, 3, 2})}})[0].value.real, Reals{2});
}

TEST(Sort, TiesAreOpenUnlessItIsStable) {
  for (const bool stable : {false, true}) {
    const Args args = over(reals({2}, {5, 5}), 0).with({{"descending", false}, {"stable", stable}});
    Outputs want = sort_along(args);
    settle_sort(args, {want[0].value, wholes({2}, {1, 0})}, want);
    EXPECT_EQ(want[1].value.whole[0], stable ? 0 : 1);
  }
}

TEST(Softmax, BackwardTakesTheOutputAsGiven) {
  const Args args = {{"grad_output", reals({2}, {4, 8})}, {"output", reals({2}, {0.25, 0.75})}, {"dim", 0}};
  EXPECT_EQ(softmax_backward(args)[0].value.real, (Reals{-0.75, 0.75}));
  EXPECT_EQ(log_softmax_backward(args.with({{"output", reals({2}, {0, -HUGE_VAL})}}))[0].value.real,
            (Reals{-8, 8}));
}

TEST(Softmax, MaskedVariantsGiveZeros) {
  EXPECT_EQ(safe_softmax(over(reals({2}, {-HUGE_VAL, -HUGE_VAL}), 0))[0].value.real, (Reals{0, 0}));
  const Args args = {{"self", reals({3}, {1, NAN, 1})}, {"mask", wholes({3}, {0, 1, 0}, DType::boolean)}};
  EXPECT_EQ(softmax_under_mask(args)[0].value.real, (Reals{0.5, 0, 0.5}));
}

TEST(Softmax, BackwardLeavesOutWhatIsMasked) {
  const Args args = {{"grad_output", reals({3}, {4, NAN, 8})},
                     {"output", reals({3}, {0.25, 0, 0.75})},
                     {"mask", wholes({3}, {0, 1, 0}, DType::boolean)}};
  EXPECT_EQ(masked_softmax_backward(args)[0].value.real, (Reals{-0.75, 0, 0.75}));
}

TEST(Rescale, WorksOnEachSliceAlongDim) {
  const Array v = reals({2, 2}, {3, 4, 0, 2});
  const Array g = reals({2, 1}, {10, 1});
  EXPECT_EQ(weight_norm({{"v", v}, {"g", g}, {"dim", 0}})[0].value.real, (Reals{6, 8, 0, 1}));
  const Outputs gradients = weight_norm_backward({{"grad_w", reals({2, 2}, {4, -3, 0, 1})},
                                                  {"saved_v", v},
                                                  {"saved_g", g},
                                                  {"saved_norms", reals({2, 1}, {5, 2})},
                                                  {"dim", 0}});
  EXPECT_EQ(gradients[0].value.real, (Reals{8, -6, 0, 0}));
  EXPECT_EQ(gradients[1].value.real, (Reals{0, 1}));
  const Reals limited = renorm({{"self", v}, {"p", 2}, {"dim", 0}, {"maxnorm", 2.5}})[0].value.real;
  EXPECT_NEAR(limited[0], 1.5, 1e-7);
  EXPECT_EQ(limited[3], 2);
}

TEST(Rescale, LeavesOpenASliceWhosePowersOverflowBelowTheLimit) {
  Array x = reals({2, 1}, {4, 1});
  x.dtype = DType::float32;
  const Output y = renorm({{"self", x}, {"p", 100}, {"dim", 0}, {"maxnorm", 5}})[0];
  EXPECT_EQ(y.leeway, (std::vector{Leeway::any, Leeway::none}));
}

TEST(ChannelNormBackward, TakesOutTheMeanAndTheSlopeOnlyInTraining) {
  const Array zero = reals({1}, {0});
  const Array one = reals({1}, {1});
  const Args args = {{"grad_out", reals({1, 1, 4}, {4, 0, 0, 0})},
                     {"input", reals({1, 1, 4}, {1, 1, -1, -1})},
                     {"weight", one},
                     {"output_mask", Args::Value::List{true, true, true}},
                     {"eps", 0.0}};
  const Outputs group = native_group_norm_backward(
      args.with({{"mean", zero}, {"rstd", one}, {"N", 1}, {"C", 1}, {"HxW", 4}, {"group", 1}}));
  EXPECT_EQ(group[0].value.real, (Reals{2, -2, 0, 0}));
  EXPECT_EQ(group[1].value.real, Reals{4});
  const Args eval = args.with({{"running_mean", zero}, {"running_var", reals({1}, {4})}, {"train", false}});
  EXPECT_EQ(native_batch_norm_backward(eval)[0].value.real, (Reals{2, 0, 0, 0}));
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
}  // namespace crossref::reference::reduce_test
