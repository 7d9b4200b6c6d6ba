#include "reference/loss.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "reference/cross_entropy.h"
#include "reference/distance.h"
#include "tests/support/arrays.h"

namespace crossref::test::loss_test {
namespace {

using std::numbers::ln2;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

auto near(double value) { return DoubleNear(value, 1e-12); }

std::vector<double> first(const Formula& formula, const Args& args) { return formula(args)[0].value.real; }

TEST(Loss, CrossEntropyWeighsSmoothsAndIgnores) {
  // The probabilities are 1/2, 1/4 and 1/4 in each row.
  const Args args = {{"self", reals({3, 3}, {ln2, 0, 0, ln2, 0, 0, ln2, 0, 0})},
                     {"target", wholes({3}, {0, -100, 2})},
                     {"weight", reals({3}, {1, 2, 3})},
                     {"reduction", 0},
                     {"ignore_index", -100},
                     {"label_smoothing", 0.0}};
  const auto loss = [&](const Args& changes) { return first(reference::cross_entropy, args.with(changes)); };
  EXPECT_THAT(loss({}), ElementsAre(near(ln2), 0, near(6 * ln2)));
  EXPECT_THAT(loss({{"reduction", 1}}), ElementsAre(near(7 * ln2 / 4)));
  EXPECT_THAT(loss({{"label_smoothing", 0.75}}), ElementsAre(near(3 * ln2), 0, near(4.25 * ln2)));
  EXPECT_THAT(loss({{"reduction", 1}, {"target", reals({3, 3}, {0.5, 0.5, 0, 0, 0, 0, 0, 0, 1})}}),
              ElementsAre(near(8.5 * ln2 / 3)));
  EXPECT_THAT(loss({{"reduction", 1}, {"target", wholes({3}, {-100, -100, -100})}}), ElementsAre(IsNan()));
  EXPECT_THROW(loss({{"ignore_index", -1}}), Invalid);
}

TEST(Loss, DifferencesAreQuadraticUpToTheThreshold) {
  const Args args = {{"self", reals({2}, {1, -3})},
                     {"target", reals({2}, {0, 1})},
                     {"reduction", 0},
                     {"beta", 2.0},
                     {"delta", 2.0},
                     {"grad_output", reals({2}, {1, 10})}};
  EXPECT_THAT(first(reference::mse_loss, args), ElementsAre(1, 16));
  EXPECT_THAT(first(reference::smooth_l1_loss, args), ElementsAre(0.25, 3));
  EXPECT_THAT(first(reference::huber_loss, args), ElementsAre(0.5, 6));
  EXPECT_THAT(first(reference::smooth_l1_loss_backward, args), ElementsAre(0.5, -10));
  EXPECT_THAT(first(reference::huber_loss_backward, args), ElementsAre(1, -20));
  const Args mean = args.with({{"reduction", 1}, {"grad_output", reals({}, {3})}});
  EXPECT_THAT(first(reference::mse_loss, mean), ElementsAre(8.5));
  EXPECT_THAT(first(reference::mse_loss_backward, mean), ElementsAre(3, -12));
}

TEST(Loss, LogitsDoNotOverflow) {
  const Args args = {{"self", reals({2}, {0, -1000})},
                     {"target", reals({2}, {1, 1})},
                     {"reduction", 0},
                     {"grad_output", reals({2}, {1, 1})}};
  EXPECT_THAT(first(reference::soft_margin_loss, args), ElementsAre(near(ln2), 1000));
  EXPECT_THAT(first(reference::soft_margin_loss_backward, args), ElementsAre(-0.5, -1));
  EXPECT_THAT(first(reference::binary_cross_entropy_with_logits, args.with({{"pos_weight", reals({}, {3})}})),
              ElementsAre(near(3 * ln2), 3000));
}

TEST(Loss, CrossEntropyIsBoundedAndTakesOnlyProbabilities) {
  const Args args = {{"self", reals({2}, {0.5, 1})},
                     {"target", reals({2}, {1, 0})},
                     {"reduction", 0},
                     {"grad_output", reals({2}, {1, 1e-12})}};
  EXPECT_THAT(first(reference::binary_cross_entropy, args), ElementsAre(near(ln2), 100));
  EXPECT_THAT(first(reference::binary_cross_entropy_backward, args), ElementsAre(-2, near(1)));
  EXPECT_THROW(reference::binary_cross_entropy(args.with({{"self", reals({2}, {0, 2})}})), Invalid);
}

TEST(Loss, EachPixelPicksItsChannel) {
  const Args args = {{"self", reals({1, 2, 1, 3}, {-1, -2, -3, -4, -5, -6})},
                     {"target", wholes({1, 1, 3}, {1, 0, 7})},
                     {"weight", reals({2}, {1, 3})},
                     {"reduction", 1},
                     {"ignore_index", 7},
                     {"grad_output", reals({}, {8})},
                     {"total_weight", reals({}, {4})}};
  EXPECT_THAT(first(reference::nll_loss2d_forward, args), ElementsAre(3.5));
  EXPECT_THAT(first(reference::nll_loss2d_backward, args), ElementsAre(0, -2, 0, -6, 0, 0));
}

TEST(Loss, MarginsCountOnlyTheClassesThatComeTooClose) {
  const Args args = {{"self", reals({4}, {2, 3, 1, -5})},
                     {"target", wholes({}, {0})},
                     {"p", 2},
                     {"margin", 1},
                     {"reduction", 2},
                     {"grad_output", reals({}, {4})}};
  EXPECT_THAT(first(reference::multi_margin_loss, args), ElementsAre(1));
  EXPECT_THAT(first(reference::multi_margin_loss_backward, args), ElementsAre(-4, 4, 0, 0));
  EXPECT_THAT(first(reference::multi_margin_loss, args.with({{"self", reals({2}, {0, NAN})}})),
              ElementsAre(IsNan()));
  const Args many =
      args.with({{"target", wholes({4}, {2, 0, -1, 1})}, {"is_target", reals({4}, {1, 0, 1, 0})}});
  EXPECT_THAT(first(reference::multilabel_margin_loss_forward, many), ElementsAre(1.25));
  EXPECT_THAT(first(reference::multilabel_margin_loss_backward, many), ElementsAre(-1, 2, -1, 0));
}

TEST(Loss, CtcSumsThePathsThatSpellTheTarget) {
  const Args args = {{"log_probs", reals({2, 1, 2}, {-ln2, -ln2, -ln2, -ln2})},
                     {"targets", wholes({1}, {1})},
                     {"input_lengths", Shape{2}},
                     {"target_lengths", Shape{1}},
                     {"blank", 0},
                     {"zero_infinity", false}};
  const Outputs results = reference::ctc_loss(args);
  EXPECT_THAT(results[0].value.real, ElementsAre(near(-std::log(0.75))));
  const Args backward = args.with(
      {{"grad", reals({1}, {6})}, {"neg_log_likelihood", results[0].value}, {"log_alpha", results[1].value}});
  EXPECT_THAT(first(reference::ctc_loss_backward, backward),
              ElementsAre(near(1), near(-1), near(1), near(-1)));
  EXPECT_THROW(reference::ctc_loss(args.with({{"targets", wholes({1}, {2})}})), Invalid);
}

TEST(Distance, EachPairOfRowsHasANorm) {
  const Array points = reals({3, 2}, {0, 0, 3, 4, 3, 0});
  const Args args = {{"self", points}, {"x1", points}, {"x2", reals({1, 2}, {0, 0})}, {"p", 2.0}};
  EXPECT_THAT(first(reference::pdist_forward, args), ElementsAre(5, 3, 4));
  EXPECT_THAT(first(reference::pdist_forward, args.with({{"p", 0.0}})), ElementsAre(2, 1, 1));
  EXPECT_THAT(first(reference::cdist_forward, args.with({{"p", HUGE_VAL}})), ElementsAre(0, 4, 3));
  const Args saved =
      args.with({{"grad_output", reals({3, 1}, {1, 5, 2})}, {"cdist", reals({3, 1}, {0, 5, 3})}});
  EXPECT_THAT(first(reference::cdist_backward, saved), ElementsAre(0, 0, near(3), near(4), 2, 0));
}

}  // namespace
}  // namespace crossref::test::loss_test
