#include "base/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/array.h"
#include "tests/support/arrays.h"

namespace crossref::dtype_test {
namespace {

TEST(RoundTo, SendsTiesToEven) {
  EXPECT_EQ(round_to(DType::bfloat16, 257), 256);
  EXPECT_EQ(round_to(DType::bfloat16, 259), 260);
  EXPECT_EQ(round_to(DType::float16, -2049), -2048);
}

TEST(RoundTo, RoundsOnceAndNotThroughFloat32) { EXPECT_EQ(round_to(DType::float16, 2049 + 0x1p-30), 2050); }

TEST(RoundTo, KnowsSubnormalsAndOverflow) {
  EXPECT_EQ(round_to(DType::float16, 0x1.8p-24), 0x1p-23);
  EXPECT_EQ(round_to(DType::float16, 0x1p-25), 0);
  EXPECT_EQ(round_to(DType::float16, 65519), 65504);
  EXPECT_EQ(round_to(DType::float16, -65520), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(round_to(DType::float8_e4m3fn, 500)));
}

TEST(Cast, RoundsALargeIntegerOnce) {
  const int64_t just_past_a_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(cast(test::wholes({}, {just_past_a_tie}), DType::float32).real[0], 0x1p60 + 0x1p37);
}

TEST(WrapTo, IsModularArithmetic) {
  EXPECT_EQ(wrap_to(DType::int8, 200), -56);
  EXPECT_EQ(wrap_to(DType::uint8, -1), 255);
  EXPECT_EQ(wrap_to(DType::int64, INT64_MIN), INT64_MIN);
}

TEST(Promote, FollowsPyTorch) {
  EXPECT_EQ(promote(DType::float16, DType::bfloat16), DType::float32);
  EXPECT_EQ(promote(DType::uint8, DType::int8), DType::int16);
  EXPECT_EQ(promote(DType::int64, DType::float16), DType::float16);
  EXPECT_EQ(promote(DType::boolean, DType::uint8), DType::uint8);
}

TEST(ParseDtype, TakesCommonSpellings) {
  EXPECT_EQ(parse_dtype("torch.Float"), DType::float32);
  EXPECT_EQ(parse_dtype("BF16"), DType::bfloat16);
  EXPECT_EQ(parse_dtype("float33"), std::nullopt);
}

}  // namespace
}  // namespace crossref::dtype_test
