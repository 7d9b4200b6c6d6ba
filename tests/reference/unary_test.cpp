#include "reference/unary.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "reference/creation.h"
#include "reference/random.h"
#include "tests/support/arrays.h"

namespace crossref::test::unary_test {
namespace {

using std::numbers::ln2;
using std::numbers::pi;
using testing::DoubleEq;
using testing::ElementsAre;
using testing::IsNan;

Args self(const std::vector<double>& values, const Args& rest = {}) {
  return rest.with({{"self", reals({std::ssize(values)}, values)}});
}
std::vector<double> real(const Outputs& results) { return results[0].value.real; }
std::vector<int64_t> whole(const Outputs& results) { return results[0].value.whole; }

TEST(Elementary, ErfinvInvertsErfIntoTheTails) {
  const std::vector<double> x = real(reference::elementary("erfinv")(self({0.5, 1 - 0x1p-53, -1, 1.5})));
  EXPECT_NEAR(x[0], 0.4769362762044699, 1e-15);
  EXPECT_NEAR(std::erfc(x[1]) * 0x1p53, 1, 1e-13);
  EXPECT_EQ(x[2], -HUGE_VAL);
  EXPECT_THAT(x[3], IsNan());
}

TEST(Elementary, TheSignOfZeroPicksTheSideOfABranchCut) {
  const Args args = {{"self", reals({2}, {-1, 0.0, -1, -0.0}, DType::complex64)}};
  EXPECT_THAT(real(reference::elementary("log")(args)), ElementsAre(0, DoubleEq(pi), 0, DoubleEq(-pi)));
}

TEST(Elementary, LogitClampsToEps) {
  EXPECT_THAT(real(reference::logit(self({0, 0.5, 2}, {{"eps", 0.2}}))),
              ElementsAre(DoubleEq(-2 * ln2), 0, DoubleEq(2 * ln2)));
}

TEST(Signs, TheLowestIntegerIsItsOwnAbsoluteValue) {
  const Args args = {{"self", wholes({3}, {-128, -5, 7}, DType::int8)}};
  EXPECT_THAT(whole(reference::absolute(args)), ElementsAre(-128, 5, 7));
  EXPECT_THAT(whole(reference::bitwise_not(args)), ElementsAre(127, 4, -8));
  EXPECT_THAT(whole(reference::sign_bit(self({-0.0, 0.0}))), ElementsAre(1, 0));
}

TEST(Rounding, DecimalsCountFromThePoint) {
  EXPECT_THAT(real(reference::round_decimals(self({25, 35, -14}, {{"decimals", -1}}))),
              ElementsAre(20, 40, -10));
  EXPECT_THAT(real(reference::frac(self({-2.25, HUGE_VAL}))), ElementsAre(-0.25, IsNan()));
}

TEST(NanToNum, ReplacesEachValueOnce) {
  EXPECT_THAT(real(reference::nan_to_num(self({NAN, HUGE_VAL, 2}, {{"nan", HUGE_VAL}, {"posinf", 5.0}}))),
              ElementsAre(HUGE_VAL, 5, 2));
}

TEST(Activations, MatchValuesWorkedByHand) {
  EXPECT_THAT(real(reference::elu(self({-ln2, 1}, {{"alpha", 2}, {"scale", 3}, {"input_scale", 2}}))),
              ElementsAre(DoubleEq(-4.5), 3));
  EXPECT_THAT(real(reference::softplus(self({0, 1}, {{"beta", 2}, {"threshold", 1}}))),
              ElementsAre(DoubleEq(ln2 / 2), 1));
  EXPECT_THAT(real(reference::hardswish(self({-4, 1.5, 4}))), ElementsAre(0, 1.125, 4));
  EXPECT_THAT(real(reference::softshrink(self({-2, 0.25, NAN}, {{"lambd", 0.5}}))),
              ElementsAre(-1.5, 0, IsNan()));
  EXPECT_THAT(real(reference::threshold(self({1, 2, NAN}, {{"threshold", 1}, {"value", 9}}))),
              ElementsAre(9, 2, IsNan()));
  EXPECT_THAT(real(reference::glu(self({4, 6, 0, HUGE_VAL}, {{"dim", -1}}))), ElementsAre(2, 6));
}

TEST(Activations, GluBackwardPutsEachHalfOfARowInItsPlace) {
  const Args args = {
      {"grad_output", reals({2, 1}, {1, 10})}, {"self", reals({2, 2}, {4, 0, 6, 0})}, {"dim", 1}};
  EXPECT_THAT(real(reference::glu_backward(args)), ElementsAre(0.5, 1, 5, 15));
}

TEST(Creation, SequencesKeepEveryDigitOfAnInteger) {
  EXPECT_THAT(whole(reference::arange({{"start", INT64_MAX - 3}, {"end", INT64_MAX}, {"step", 2}})),
              ElementsAre(INT64_MAX - 3, INT64_MAX - 1));
  EXPECT_THROW(reference::arange({{"start", 0}, {"end", 3}, {"step", -1}}), Invalid);
  EXPECT_THAT(real(reference::linspace({{"start", 1}, {"end", 0}, {"steps", 3}})), ElementsAre(1, 0.5, 0));
}

TEST(Creation, AFillValueMustFitAnIntegerDtype) {
  const Args args = {{"size", Shape{2}}, {"dtype", "int8"}};
  EXPECT_THAT(whole(reference::full(args.with({{"fill_value", -2.75}}))), ElementsAre(-2, -2));
  EXPECT_THROW(reference::full(args.with({{"fill_value", 128}})), Invalid);
}

TEST(RandomOps, RefuseWhatCannotBeDrawn) {
  EXPECT_NO_THROW(reference::randperm({{"n", 257}, {"dtype", "bfloat16"}}));
  EXPECT_THROW(reference::randperm({{"n", 258}, {"dtype", "bfloat16"}}), Invalid);
  EXPECT_THROW(reference::multinomial(self({0, 0}, {{"num_samples", 1}, {"replacement", true}})), Invalid);
  EXPECT_THAT(real(reference::native_dropout({{"input", reals({1}, {3})}, {"p", 0.25}})), ElementsAre(4));
}

TEST(RandomOps, DropoutBackwardScalesWhatWasKept) {
  const Args args = {
      {"grad_output", reals({2}, {3, 5})}, {"mask", wholes({2}, {0, 1}, DType::boolean)}, {"scale", 2.0}};
  EXPECT_THAT(real(reference::native_dropout_backward(args)), ElementsAre(0, 10));
}

}  // namespace
}  // namespace crossref::test::unary_test
