#include <gmock/gmock.h>

#include <cmath>

#include "reference/activation_backward.h"
#include "reference/binary.h"
#include "reference/comparison.h"
#include "reference/operands.h"
#include "tests/support/arrays.h"

namespace crossref::elementwise_test {
namespace {

using test::reals;
using test::wholes;
using testing::DoubleEq;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

Array row(const std::vector<double>& values) { return reals({std::ssize(values)}, values); }
Array complexes(const std::vector<double>& parts) {
  return reals({std::ssize(parts) / 2}, parts, DType::complex64);
}
Args two(const Args::Value& self, const Args::Value& other) { return {{"self", self}, {"other", other}}; }

TEST(Operands, ANumberCountsOnlyByItsCategory) {
  using reference::promoted_type;
  EXPECT_EQ(promoted_type(two(wholes({}, {1}, DType::int8), 1000)), DType::int8);
  EXPECT_EQ(promoted_type(two(wholes({1}, {1}), 0.5)), DType::float32);
  EXPECT_EQ(promoted_type(two(wholes({1}, {1}, DType::boolean), 2)), DType::int64);
  EXPECT_EQ(promoted_type(two(row({1}), reals({}, {1, 0}, DType::complex128))), DType::complex64);
  const Args three = two(wholes({1}, {1}), reals({}, {1}, DType::float16)).with({{"max", 0.5}});
  EXPECT_EQ(promoted_type(three, {"self", "other", "max"}), DType::float16);
}

TEST(ActivationBackward, ShrinkingIsFlatUpToItsBounds) {
  const Args args = {{"grad_output", row({2, 2, 2})}, {"self", row({-0.5, 0.5, 0.75})}, {"lambd", 0.5}};
  EXPECT_THAT(reference::softshrink_backward(args)[0].value.real, ElementsAre(0, 0, 2));
}

TEST(ActivationBackward, LogitIsFlatWhereItClampsAndElseUndefinedOutside) {
  const Args args = {{"grad_output", row({1, 1, 1})}, {"self", row({-1, -0.0, 0.5})}, {"eps", none}};
  EXPECT_THAT(reference::logit_backward(args)[0].value.real, ElementsAre(IsNan(), HUGE_VAL, 4));
  EXPECT_THAT(reference::logit_backward(args.with({{"eps", 0.25}}))[0].value.real, ElementsAre(0, 0, 4));
}

TEST(Arithmetic, AlphaScalesWhatIsSubtracted) {
  const Args args = two(wholes({1}, {2}, DType::uint8), 5).with({{"alpha", 3}});
  EXPECT_THAT(reference::sub(args)[0].value.whole, ElementsAre(243));
  EXPECT_THAT(reference::rsub(args)[0].value.whole, ElementsAre(255));
  EXPECT_THROW(reference::sub(args.with({{"other", true}})), Invalid);
}

TEST(Arithmetic, ComplexNumbersMultiplyAndDivide) {
  const Args args = two(complexes({1, 2}), complexes({3, -4}));
  EXPECT_THAT(reference::mul(args)[0].value.real, ElementsAre(11, 2));
  EXPECT_THAT(reference::div(args)[0].value.real, ElementsAre(DoubleEq(-0.2), DoubleEq(0.4)));
  EXPECT_THAT(reference::div(two(complexes({1, 2}), 0))[0].leeway, ElementsAre(Leeway::any));
}

TEST(Arithmetic, IntegerPowersWrapOrAreCutOff) {
  const Args args = {{"self", wholes({4}, {3, 2, -1, 0}, DType::int8)},
                     {"exponent", wholes({4}, {5, -1, -3, 0}, DType::int8)}};
  EXPECT_THAT(reference::power(args)[0].value.whole, ElementsAre(-13, 0, -1, 1));
  EXPECT_THROW(reference::power(args.with({{"exponent", -1}})), Invalid);
}

TEST(Arithmetic, LogarithmsKeepTheirSpecialCases) {
  const Args args = two(row({-HUGE_VAL, 1000, 0, 0}), row({-HUGE_VAL, 1000, -1, NAN}));
  EXPECT_THAT(reference::logaddexp2(args)[0].value.real,
              ElementsAre(-HUGE_VAL, 1001, DoubleEq(std::log2(1.5)), IsNan()));
  EXPECT_THAT(reference::xlogy(args)[0].value.real,
              ElementsAre(IsNan(), DoubleNear(6907.755279, 1e-6), 0, IsNan()));
}

TEST(Arithmetic, ThreeOperandsCombine) {
  const Args args = {{"self", row({1})}, {"tensor1", row({6})}, {"tensor2", row({4})}, {"value", -2}};
  EXPECT_THAT(reference::addcmul(args)[0].value.real, ElementsAre(-47));
  EXPECT_THAT(reference::addcdiv(args)[0].value.real, ElementsAre(-2));
  EXPECT_THAT(reference::lerp({{"self", row({1})}, {"end", row({9})}, {"weight", 0.25}})[0].value.real,
              ElementsAre(3));
}

TEST(Comparison, NanIsOnlyUnequal) {
  const Args args = two(row({NAN, 1, 2}), 1);
  EXPECT_THAT(reference::comparison(reference::Relation::ne)(args)[0].value.whole, ElementsAre(1, 0, 1));
  EXPECT_THAT(reference::comparison(reference::Relation::ge)(args)[0].value.whole, ElementsAre(0, 1, 1));
  EXPECT_THAT(reference::maximum(args)[0].value.real, ElementsAre(IsNan(), 1, 2));
  EXPECT_THAT(reference::minimum_number(args)[0].value.real, ElementsAre(1, 1, 1));
}

TEST(Comparison, LogicIsNotBitwise) {
  const Args args = two(wholes({2}, {1, 6}), 2);
  EXPECT_THAT(reference::logical(reference::LogicalOp::both)(args)[0].value.whole, ElementsAre(1, 1));
  EXPECT_THAT(reference::bitwise(reference::LogicalOp::both)(args)[0].value.whole, ElementsAre(0, 2));
}

TEST(Comparison, LongShiftsLeaveOnlyTheSign) {
  const Args args = two(wholes({3}, {-5, -5, 5}, DType::int8), wholes({3}, {1, 8, -1}, DType::int8));
  EXPECT_THAT(reference::shift_left(args)[0].value.whole, ElementsAre(-10, 0, 0));
  EXPECT_THAT(reference::shift_right(args)[0].value.whole, ElementsAre(-3, -1, 0));
}

TEST(Comparison, TheUpperBoundWinsAndNoBoundWraps) {
  EXPECT_THAT(reference::clamp({{"self", row({0, NAN})}, {"min", 3}, {"max", 1}})[0].value.real,
              ElementsAre(1, IsNan()));
  EXPECT_THAT(reference::clamp({{"self", wholes({1}, {7}, DType::uint8)}, {"min", -1}})[0].value.whole,
              ElementsAre(7));
}

TEST(Comparison, MaskedFillKeepsTheDtype) {
  const Args args = {
      {"self", wholes({2}, {1, 1})}, {"mask", wholes({2}, {0, 1}, DType::boolean)}, {"value", 2.7}};
  EXPECT_THAT(reference::masked_fill(args)[0].value.whole, ElementsAre(1, 2));
}

TEST(ActivationBackward, SmoothSlopesReachTheirLimits) {
  const Args args = {{"grad_output", row({2})}, {"self", row({-HUGE_VAL, 1, HUGE_VAL})}};
  const auto expect = [](const Outputs& y, double at_one) {
    EXPECT_THAT(y[0].value.real, ElementsAre(0, DoubleNear(2 * at_one, 1e-6), 2));
  };
  expect(reference::gelu_backward(args.with({{"approximate", "none"}})), 1.0833155);
  expect(reference::gelu_backward(args.with({{"approximate", "tanh"}})), 1.0829641);
  expect(reference::silu_backward(args), 0.9276705);
  expect(reference::mish_backward(args), 1.0490362);
  expect(reference::softplus_backward(args.with({{"beta", 1}, {"threshold", 20}})), 0.7310586);
}

TEST(ActivationBackward, AFlatPieceStopsANanGradient) {
  const Args args = {{"grad_output", row({NAN, 6, 6})}, {"self", row({-3, 0, 3})}, {"threshold", 0}};
  EXPECT_THAT(reference::threshold_backward(args)[0].value.real, ElementsAre(0, 0, 6));
  EXPECT_THAT(reference::hardsigmoid_backward(args)[0].value.real, ElementsAre(0, 1, 0));
  EXPECT_THAT(reference::hardswish_backward(args)[0].value.real, ElementsAre(0, 3, 6));
}

}  // namespace
}  // namespace crossref::elementwise_test
