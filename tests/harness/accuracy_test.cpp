#include "harness/checks/accuracy.h"

#include <gmock/gmock.h>

#include <cmath>

#include "harness/checks/sensitivity.h"
#include "tests/support/arrays.h"

namespace crossref {
namespace {

using namespace crossref::harness;

using test::reals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<Check> failed(const Array& got, const Output& want, const Noise& noise = {}) {
  std::vector<Check> checks;
  for (const Failure& failure : compare(got, want, noise).findings.failures) checks.push_back(failure.check);
  return checks;
}

std::vector<Check> failed(double got, double want, DType dtype = DType::float32, const Noise& noise = {}) {
  return failed(reals({1}, {got}, dtype), {reals({1}, {want}, dtype)}, noise);
}

Array filled(int64_t count, double value, DType dtype = DType::float32) {
  return reals({count}, std::vector(count, value), dtype);
}

TEST(Accuracy, AnElementMayBeOffByEightUnitsAndNoMore) {
  const double unit = 5 * 0x1p-24;
  EXPECT_THAT(failed(1 + 7.9 * unit, 1), IsEmpty());
  EXPECT_THAT(failed(1 + 8.1 * unit, 1), ElementsAre(Check::element));
}

TEST(Accuracy, SixteenElementsMayBeOffByThreeUnitsOverall) {
  const double unit = 5 * 0x1p-24;
  EXPECT_THAT(failed(filled(16, 1 + 2.9 * unit), {filled(16, 1)}), IsEmpty());
  EXPECT_THAT(failed(filled(16, 1 + 3.1 * unit), {filled(16, 1)}), ElementsAre(Check::rmse));
  EXPECT_THAT(failed(filled(15, 1 + 3.1 * unit), {filled(15, 1)}), IsEmpty());
}

TEST(Accuracy, CatchesWhatAFixedRmseRuleMisses) {
  constexpr int64_t width = 393216;
  const Noise row{.pointwise = false, .terms = width};
  EXPECT_THAT(failed(filled(width, 0), {filled(width, 1.0 / width)}, row),
              ElementsAre(Check::element, Check::rmse));
  Array one_off = filled(1000000, 1, DType::bfloat16);
  one_off.real[123] = 2;
  EXPECT_THAT(failed(one_off, {filled(1000000, 1, DType::bfloat16)}), ElementsAre(Check::element));
  EXPECT_THAT(failed(1.05, 1, DType::bfloat16, {.pointwise = false}), ElementsAre(Check::element));
}

TEST(Accuracy, NaNAndEachInfinityMustMatch) {
  EXPECT_THAT(failed(NAN, NAN), IsEmpty());
  EXPECT_THAT(failed(NAN, 1), ElementsAre(Check::nonfinite));
  EXPECT_THAT(failed(0, NAN), ElementsAre(Check::nonfinite));
  EXPECT_THAT(failed(NAN, HUGE_VAL), ElementsAre(Check::nonfinite));
  EXPECT_THAT(failed(-HUGE_VAL, HUGE_VAL), ElementsAre(Check::nonfinite));
}

TEST(Accuracy, OnlyAResultNearTheMaximumMayOverflowOrNot) {
  EXPECT_THAT(failed(HUGE_VAL, 65500, DType::float16), IsEmpty());
  EXPECT_THAT(failed(65504, 65530, DType::float16), IsEmpty());
  EXPECT_THAT(failed(HUGE_VAL, 60000, DType::float16), ElementsAre(Check::nonfinite));
  EXPECT_THAT(failed(65504, 1e6, DType::float16), ElementsAre(Check::nonfinite));
}

TEST(Accuracy, HugeAndTinyFloat64ValuesAreStillJudged) {
  for (const double size : {1e300, 1e-300}) {
    EXPECT_THAT(failed(filled(16, size * (1 + 1e-14), DType::float64), {filled(16, size, DType::float64)}),
                ElementsAre(Check::rmse));
  }
}

TEST(Accuracy, AnExactResultIsTheCorrectlyRoundedOne) {
  const Noise exact{.exact = true};
  EXPECT_THAT(failed(256, 257, DType::bfloat16, exact), IsEmpty());
  EXPECT_THAT(failed(258, 257, DType::bfloat16, exact), ElementsAre(Check::element));
  EXPECT_THAT(failed(0, 1e-40, DType::float32, exact), IsEmpty());
  EXPECT_THAT(failed(test::wholes({}, {INT64_MAX - 1}), {test::wholes({}, {INT64_MAX})}),
              ElementsAre(Check::element));
}

TEST(Accuracy, LeewayExcusesOnlyWhatItNames) {
  Output want{reals({2}, {1, 1})};
  want.allow(0, Leeway::nonfinite);
  EXPECT_THAT(failed(reals({2}, {NAN, 1}), want), IsEmpty());
  EXPECT_THAT(failed(reals({2}, {2, 1}), want), ElementsAre(Check::element));
  EXPECT_THAT(failed(reals({2}, {1, NAN}), want), ElementsAre(Check::nonfinite));
}

TEST(Accuracy, NoiseThatWouldPassZerosSwampsTheCase) {
  const auto swamped = [](double cancels) {
    return compare(filled(20, 1), {filled(20, 1), std::vector(20, cancels)}, {}).swamped;
  };
  EXPECT_FALSE(swamped(1e4));
  EXPECT_TRUE(swamped(1e7));
}

TEST(Accuracy, AFailureSaysWhereTheWrongElementsLie) {
  const Comparison comparison =
      compare(reals({2, 3}, {1, 1, 0, 1, 1, 0.5}), {reals({2, 3}, {1, 1, 1, 1, 1, 1})}, {});
  EXPECT_THAT(comparison.findings.failures.at(0).message,
              testing::AllOf(HasSubstr("2 of 6 elements are wrong, all in [:, 2]"),
                             HasSubstr("worst [0, 2]: got 0, want 1")));
}

double slope(const std::function<double(double)>& function, double at) {
  const Formula formula = [&](const Args& args) {
    return reference::outputs(reals({}, {function(args.tensor("x").real[0])}));
  };
  const Args args = {{"x", reals({}, {at})}};
  const Outputs base = formula(args);
  Sensitivity sensitivity(formula, args, base);
  sensitivity.draw_until(Sensitivity::draws);
  return sensitivity.of(0)[0];
}

TEST(Sensitivity, IsTheSizeOfWhatTheInputsCancel) {
  EXPECT_NEAR(slope([](double x) { return x - 1000; }, 1000), 1000, 500);
}

TEST(Sensitivity, IgnoresJumpsAndDomainEdges) {
  EXPECT_EQ(slope([](double x) { return std::floor(x); }, 3), 0);
  EXPECT_EQ(slope([](double x) { return x > 3 + 1e-7 ? 1 : 0; }, 3), 0);
  EXPECT_LT(slope([](double x) { return x > 1 ? NAN : x; }, 1), 2);
}

}  // namespace
}  // namespace crossref
