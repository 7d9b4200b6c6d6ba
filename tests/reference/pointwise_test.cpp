#include <gmock/gmock.h>

#include <cmath>

#include "reference/binary.h"
#include "reference/comparison.h"
#include "reference/unary.h"
#include "tests/support/arrays.h"

namespace crossref::pointwise_test {
namespace {

using test::reals;
using test::wholes;
using testing::DoubleEq;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

Args one(const std::vector<double>& values) { return {{"self", reals({std::ssize(values)}, values)}}; }
Args two(const Array& self, const Array& other) { return {{"self", self}, {"other", other}}; }

TEST(Unary, ReluKeepsNan) {
  EXPECT_THAT(reference::relu(one({-HUGE_VAL, NAN, 2}))[0].value.real, ElementsAre(0, IsNan(), 2));
}

TEST(Unary, GeluReachesItsLimits) {
  for (const char* approximate : {"none", "tanh"}) {
    const Output y =
        reference::gelu(one({HUGE_VAL, 1e308, -HUGE_VAL}).with({{"approximate", approximate}}))[0];
    EXPECT_THAT(y.value.real, ElementsAre(HUGE_VAL, 1e308, 0));
    EXPECT_THAT(y.leeway, ElementsAre(Leeway::none, Leeway::none, Leeway::nonfinite));
  }
}

TEST(Unary, GeluApproximationsDiffer) {
  const auto at_one = [](const char* approximate) {
    return reference::gelu(one({1}).with({{"approximate", approximate}}))[0].value.real[0];
  };
  EXPECT_NEAR(at_one("none"), 0.8413447460685429, 1e-15);
  EXPECT_NEAR(at_one("tanh"), 0.8411919906082768, 1e-15);
  EXPECT_THROW(at_one("erf"), Invalid);
}

TEST(Unary, SigmoidKeepsItsDigitsFarBelowZero) {
  EXPECT_THAT(reference::sigmoid(one({-720, 0, 720}))[0].value.real,
              ElementsAre(DoubleNear(2.0322308024e-313, 1e-322), 0.5, 1));
}

TEST(Unary, IntegersGiveFloat32) {
  const Array y = reference::elementary("log1p")({{"self", wholes({3}, {-2, -1, 0})}})[0].value;
  EXPECT_EQ(y.dtype, DType::float32);
  EXPECT_THAT(y.real, ElementsAre(IsNan(), -HUGE_VAL, 0));
}

TEST(Unary, RoundsTiesToEven) {
  EXPECT_THAT(
      reference::round(one({0.5, 1.5, -2.5, 0.49999999999999994, 0x1p52 - 0.5, HUGE_VAL}))[0].value.real,
      ElementsAre(0, 2, -2, 0, 0x1p52, HUGE_VAL));
}

TEST(Binary, IntegersWrap) {
  const Args args = two(wholes({2}, {INT64_MAX, 1}), wholes({}, {2}));
  EXPECT_THAT(reference::add(args.with({{"alpha", 3}}))[0].value.whole, ElementsAre(INT64_MIN + 5, 7));
  EXPECT_THAT(reference::mul(args)[0].value.whole, ElementsAre(-2, 2));
}

TEST(Binary, BoolsAddAsOr) {
  const Args args = two(wholes({2, 1}, {0, 1}, DType::boolean), wholes({2}, {0, 1}, DType::boolean));
  EXPECT_THAT(reference::add(args.with({{"alpha", -1}}))[0].value.whole, ElementsAre(0, 1, 1, 1));
  EXPECT_THROW(reference::add(args.with({{"alpha", 1.0}})), Invalid);
}

TEST(Binary, AScalarTensorDoesNotWidenTheResult) {
  const Array y =
      reference::mul(two(reals({1}, {1}, DType::float16), reals({}, {2049}, DType::float64)))[0].value;
  EXPECT_EQ(y.dtype, DType::float16);
  EXPECT_THAT(y.real, ElementsAre(2048));
}

TEST(Binary, DivisionsDifferInTheirSigns) {
  const Args args = two(wholes({4}, {7, -7, 7, -6}), wholes({4}, {2, 2, -2, 2}));
  const auto div = [&](const Args::Value& mode) {
    return reference::div(args.with({{"rounding_mode", mode}}))[0];
  };
  EXPECT_THAT(div(none).value.real, ElementsAre(3.5, -3.5, -3.5, -3));
  EXPECT_THAT(div("trunc").value.whole, ElementsAre(3, -3, -3, -3));
  EXPECT_THAT(div("floor").value.whole, ElementsAre(3, -4, -4, -3));
  EXPECT_THAT(reference::fmod(args)[0].value.whole, ElementsAre(1, -1, 1, 0));
  EXPECT_THAT(reference::remainder(args)[0].value.whole, ElementsAre(1, 1, -1, 0));
}

TEST(Binary, FloorDivisionUsesTheExactQuotient) {
  const Args args = two(reals({4}, {1, -1, 1, 1}), reals({4}, {0.1, HUGE_VAL, HUGE_VAL, -0.0}));
  EXPECT_THAT(reference::div(args.with({{"rounding_mode", "floor"}}))[0].value.real,
              ElementsAre(9, -1, 0, -HUGE_VAL));
  EXPECT_THAT(reference::remainder(args)[0].value.real,
              ElementsAre(DoubleEq(0.09999999999999995), HUGE_VAL, 1, IsNan()));
}

TEST(Binary, TheLowestIntegerByMinusOneWrapsOrRaises) {
  const Args args = two(wholes({1}, {INT64_MIN}), wholes({1}, {-1}));
  const Output y = reference::div(args.with({{"rounding_mode", "floor"}}))[0];
  EXPECT_THAT(y.value.whole, ElementsAre(INT64_MIN));
  EXPECT_TRUE(y.may_raise);
  EXPECT_THAT(reference::remainder(args)[0].value.whole, ElementsAre(0));
  EXPECT_THROW(reference::fmod(two(wholes({1}, {1}), wholes({1}, {0}))), Undefined);
}

TEST(Binary, WhereIgnoresWhatItDoesNotChoose) {
  const Args args = two(reals({2}, {NAN, 1.5}), wholes({}, {4}));
  EXPECT_THAT(reference::where(args.with({{"condition", wholes({2}, {0, 1}, DType::boolean)}}))[0].value.real,
              ElementsAre(4, 1.5));
}

}  // namespace
}  // namespace crossref::pointwise_test
