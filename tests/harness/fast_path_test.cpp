// The quick pass must agree with the full comparison.
#include "harness/checks/fast_path.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"
#include "harness/checks/accuracy.h"
#include "harness/torch/codec.h"
#include "opinfo/case/fill.h"

namespace crossref {
namespace {

using namespace crossref::harness;

struct Drawn {
  Array got;
  Output want;
  Noise noise;
};

/// Errors lie on both sides of the limits, and some values at the edges of the type.
Drawn draw(uint64_t seed) {
  Random random(seed, "screen");
  const DType dtype = random.pick({DType::float16, DType::bfloat16, DType::float32, DType::float64});
  const int64_t count = random.pick({1, 2, 15, 16, 17, 100, 1500});
  const double size = random.pick({1.0, 1.0, 1.0, 1e-7, 1e-40, 1e4, facts(dtype).max / 3});
  const Fill fill =
      random.pick({fill::normal(0, size), fill::normal(size, size / 100), fill::exponents(-20, 12)});
  Drawn drawn{
      .want = {.value = generate(fill, DType::float64, {count}, seed, "want")},
      .noise = {
          .exact = random.between(0, 5) == 0, .pointwise = random.coin(), .terms = random.pick({1, 64})}};
  if (random.between(0, 3) == 0) drawn.want.cancels.assign(count, size * random.pick({1.0, 1e3, 1e9}));
  Array moved = drawn.want.value;
  const double error = unit_roundoff(dtype) * random.pick({0.0, 0.0, 1.0, 3.0, 10.0, 20.0, 100.0});
  for (int64_t i = 0; i < count; ++i) moved.real[i] *= 1 + error * random.normal(i);
  const int64_t place = random.between(0, count - 1);
  const double odd = random.pick({0.0, double{NAN}, HUGE_VAL, 2 * facts(dtype).max,
                                  moved.real[place] * (1 + 50 * unit_roundoff(dtype))});
  const int64_t where = random.between(0, 9);
  if (where < 2) moved.real[place] = odd;
  if (where == 1 || where == 2) drawn.want.value.real[place] = odd;
  drawn.got = cast(moved, dtype);
  drawn.want.value.dtype = dtype;
  return drawn;
}

/// An output that says anything of leeway is never screened.
Comparison in_full(Drawn drawn) {
  drawn.want.leeway.assign(drawn.got.numel(), Leeway::none);
  return compare(drawn.got, drawn.want, drawn.noise);
}

TEST(FastPath, GivesTheVerdictAndTheFiguresOfTheFullComparison) {
  int passes = 0;
  for (uint64_t seed = 0; seed < 4000; ++seed) {
    SCOPED_TRACE(seed);
    const Drawn drawn = draw(seed);
    const Comparison quick = compare(drawn.got, drawn.want, drawn.noise);
    const Comparison full = in_full(drawn);
    ASSERT_EQ(quick.findings.passes, full.findings.passes);
    ASSERT_EQ(quick.swamped, full.swamped);
    if (!full.findings.failures.empty()) continue;
    ++passes;
    ASSERT_NEAR(quick.rmse.value(), full.rmse.value(), 1e-9 * full.rmse.value() + 1e-150);
    ASSERT_GE(quick.worst.value_or(0), full.worst.value_or(0) * (1 - 1e-9));
    if (drawn.got.numel() <= 1024) {
      ASSERT_LE(quick.worst.value_or(0), full.worst.value_or(0) * (1 + 1e-9));
    }
  }
  EXPECT_GT(passes, 1000);
  EXPECT_LT(passes, 3000);
}

TEST(FastPath, ReadsEachTypeAsItIsStored) {
  int passes = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    Drawn drawn = draw(seed);
    drawn.want.cancels.clear();
    drawn.noise.exact = false;
    std::vector<double> stored(drawn.got.numel());
    encode(drawn.got, {1}, reinterpret_cast<std::byte*>(stored.data()));
    const std::optional<Comparison> quick = compare_fast({.got = {stored.data(), drawn.got.dtype},
                                                          .want = {drawn.want.value.real.data()},
                                                          .count = drawn.got.numel(),
                                                          .dtype = drawn.got.dtype},
                                                         drawn.noise);
    if (!quick) continue;
    ++passes;
    const Comparison full = in_full(drawn);
    ASSERT_TRUE(full.findings.failures.empty() && !full.swamped) << seed;
    ASSERT_NEAR(quick->rmse.value(), full.rmse.value(), 1e-9 * full.rmse.value() + 1e-150) << seed;
  }
  EXPECT_GT(passes, 400);
}

TEST(ErrorMap, MarksTheCellOfASingleWrongElementAndCountsEveryError) {
  const Output want{.value = generate(fill::uniform(1, 2), DType::float32, {4, 8, 1000}, 0, "want")};
  Array got = want.value;
  got.real.back() *= 1 + 100 * 5 * 0x1p-24;
  got.real.front() = NAN;
  const ErrorMap map = compare(got, want, {}).findings.failures.back().map.value();
  std::vector<std::string> rows(16, std::string(64, '0'));
  rows.front().front() = rows.back().back() = '1';
  EXPECT_EQ(map.rows, rows);
  std::vector<int64_t> histogram(ErrorMap::bins);
  histogram[0] = 31998;
  histogram[7 - ErrorMap::first_exponent] = histogram.back() = 1;
  EXPECT_EQ(map.histogram, histogram);
}

}  // namespace
}  // namespace crossref
