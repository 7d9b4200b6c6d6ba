#include "reference/matmul.h"

#include <gmock/gmock.h>

#include <cmath>

#include "reference/convolution.h"
#include "reference/fourier.h"
#include "tests/support/arrays.h"

namespace crossref::test::matmul_test {
namespace {

using testing::ElementsAre;
using testing::IsNan;

TEST(Matmul, ZeroTimesInfinityIsNanInItsOwnResultOnly) {
  const Args args = {{"self", reals({2, 2}, {0, 1, 2, 3})}, {"mat2", reals({2, 2}, {HUGE_VAL, 1, 1, 1})}};
  EXPECT_THAT(reference::mm(args)[0].value.real, ElementsAre(IsNan(), 1, HUGE_VAL, 5));
}

TEST(Matmul, IntegersWrapAndKeepEveryDigit) {
  const Args wide = {{"self", wholes({1, 2}, {INT64_MAX, 1})}, {"mat2", wholes({2, 2}, {1, 1, -1, 2})}};
  EXPECT_THAT(reference::mm(wide)[0].value.whole, ElementsAre(INT64_MAX - 1, INT64_MIN + 1));
  const Args narrow = {{"self", wholes({2, 1, 1}, {100, 3}, DType::int8)},
                       {"mat2", wholes({2, 1, 1}, {2, 5}, DType::int8)}};
  EXPECT_THAT(reference::bmm(narrow)[0].value.whole, ElementsAre(-56, 15));
}

TEST(Matmul, AddmmIgnoresSelfOnlyIfBetaIsZero) {
  const Args args = {{"self", reals({2}, {NAN, 10})},
                     {"mat1", reals({1, 1}, {2})},
                     {"mat2", reals({1, 2}, {3, 4})},
                     {"beta", 0},
                     {"alpha", 0.5}};
  EXPECT_THAT(reference::addmm(args)[0].value.real, ElementsAre(3, 4));
  EXPECT_THAT(reference::addmm(args.with({{"beta", 2}}))[0].value.real, ElementsAre(IsNan(), 24));
  EXPECT_THROW(reference::addmm(args.with({{"self", reals({3}, {1, 2, 3})}})), Invalid);
}

TEST(Matmul, OnlyVdotConjugates) {
  const Array z = reals({1}, {1, 2}, DType::complex64);
  EXPECT_THAT(reference::dot({{"self", z}, {"tensor", z}})[0].value.real, ElementsAre(-3, 4));
  EXPECT_THAT(reference::vdot({{"self", z}, {"other", z}})[0].value.real, ElementsAre(5, 0));
}

TEST(Matmul, AddbmmSumsItsBatch) {
  const Args args = {{"self", reals({}, {1})},
                     {"batch1", reals({2, 1, 1}, {2, 3})},
                     {"batch2", reals({2, 1, 1}, {10, 100})},
                     {"beta", 5},
                     {"alpha", 2}};
  EXPECT_THAT(reference::addbmm(args)[0].value.real, ElementsAre(645));
  EXPECT_THAT(reference::baddbmm(args)[0].value.real, ElementsAre(45, 605));
}

TEST(Matmul, CrossIsRightHanded) {
  const Args args = {{"self", wholes({3}, {1, 2, 3})}, {"other", wholes({3}, {4, 5, 6})}, {"dim", -1}};
  EXPECT_THAT(reference::linalg_cross(args)[0].value.whole, ElementsAre(-3, 6, -3));
}

TEST(Fourier, AHalfSpectrumGivesBackItsSignal) {
  const auto near = [](const std::vector<double>& values) {
    return testing::Pointwise(testing::DoubleNear(1e-12), values);
  };
  const Args args = {{"self", reals({4}, {1, 2, 3, 4})},
                     {"dim", Shape{0}},
                     {"normalization", 0},
                     {"onesided", true},
                     {"last_dim_size", 4}};
  const Array half = reference::fft_r2c(args)[0].value;
  EXPECT_THAT(half.real, near({10, 0, -2, 2, -2, 0}));
  EXPECT_THAT(reference::fft_c2r(args.with({{"self", half}, {"normalization", 2}}))[0].value.real,
              near({1, 2, 3, 4}));
}

TEST(Matmul, BatchesBroadcastAndVectorsLoseTheirDimension) {
  const Args args = {{"self", reals({2, 1, 1, 2}, {1, 2, 3, 4})},
                     {"other", reals({2, 2, 1}, {1, 10, 100, 1000})}};
  EXPECT_THAT(reference::matmul(args)[0].value.real, ElementsAre(21, 2100, 43, 4300));
  const Array by_vector = reference::matmul(args.with({{"self", reals({2}, {1, 2})}}))[0].value;
  EXPECT_THAT(by_vector.sizes, ElementsAre(2, 1));
  EXPECT_THAT(by_vector.real, ElementsAre(21, 2100));
}

TEST(Linear, EachRowOfTheWeightMakesOneFeature) {
  const Args args = {{"input", reals({2, 1, 2}, {1, 2, 3, 4})},
                     {"weight", reals({2, 2}, {1, 10, 0, -1})},
                     {"bias", reals({2}, {100, 0})}};
  EXPECT_THAT(reference::linear(args)[0].value.real, ElementsAre(121, -2, 143, -4));
  const Args whole = {{"input", wholes({2}, {1, 2}, DType::int8)},
                      {"weight", wholes({2, 2}, {1, 50, 0, -1}, DType::int8)},
                      {"bias", wholes({2}, {100, 0}, DType::int8)}};
  EXPECT_THAT(reference::linear(whole)[0].value.whole, ElementsAre(-55, -2));
}

TEST(Convolution, StridePaddingAndDilationPickTheirInputs) {
  const Args args = {{"input", reals({1, 1, 5}, {1, 2, 3, 4, 5})},
                     {"weight", reals({1, 1, 2}, {10, 1})},
                     {"bias", reals({1}, {100})},
                     {"stride", Shape{2}},
                     {"padding", Shape{1}},
                     {"dilation", Shape{2}}};
  EXPECT_THAT(reference::convolution(args)[0].value.real, ElementsAre(102, 124, 140));
  EXPECT_THROW(reference::convolution(args.with({{"dilation", Shape{7}}})), Invalid);
}

TEST(Convolution, TransposedSpreadsEachInputWithinItsGroup) {
  const Args args = {{"input", wholes({1, 2, 2}, {1, 2, 3, 4})},
                     {"weight", wholes({2, 1, 2}, {1, 10, -1, -10})},
                     {"stride", Shape{3}},
                     {"transposed", true},
                     {"output_padding", Shape{1}},
                     {"groups", 2}};
  EXPECT_THAT(reference::convolution(args)[0].value.whole,
              ElementsAre(1, 10, 0, 2, 20, 0, -3, -30, 0, -4, -40, 0));
}

TEST(Convolution, AnInfiniteWeightMayOrMayNotMeetThePadding) {
  const Args args = {{"input", reals({1, 1, 2}, {1, 2})},
                     {"weight", reals({1, 1, 2}, {HUGE_VAL, 3})},
                     {"padding", Shape{1}}};
  const Output y = reference::convolution(args)[0];
  EXPECT_THAT(y.value.real, ElementsAre(3, HUGE_VAL, HUGE_VAL));
  EXPECT_THAT(y.leeway, ElementsAre(Leeway::nonfinite, Leeway::none, Leeway::none));
}

}  // namespace
}  // namespace crossref::test::matmul_test
