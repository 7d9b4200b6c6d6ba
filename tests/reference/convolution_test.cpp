#include "reference/convolution.h"

#include <gmock/gmock.h>

#include "reference/columns.h"
#include "tests/support/arrays.h"

namespace crossref::test::convolution_test {
namespace {

using testing::ElementsAre;

TEST(ConvolutionBackward, GivesEachGradientThatIsAskedFor) {
  const Args args = {{"grad_output", reals({1, 1, 2}, {1, 10})},
                     {"input", reals({1, 1, 3}, {1, 2, 3})},
                     {"weight", reals({1, 1, 2}, {4, 5})},
                     {"output_mask", Args::Value::List{true, true, true}}};
  const Outputs plain = reference::convolution_backward(args);
  EXPECT_THAT(plain[0].value.real, ElementsAre(4, 45, 50));
  EXPECT_THAT(plain[1].value.real, ElementsAre(21, 32));
  EXPECT_THAT(plain[2].value.real, ElementsAre(11));
  const Outputs transposed =
      reference::convolution_backward(args.with({{"grad_output", args.tensor("input")},
                                                 {"input", args.tensor("grad_output")},
                                                 {"transposed", true},
                                                 {"output_mask", Args::Value::List{true, true, false}}}));
  EXPECT_THAT(transposed[0].value.real, ElementsAre(14, 23));
  EXPECT_THAT(transposed[1].value.real, ElementsAre(21, 32));
  EXPECT_TRUE(transposed[2].absent);
}

TEST(Conv, SamePaddingFavoursTheFarSide) {
  const Args args = {
      {"input", reals({1, 3}, {1, 2, 3})}, {"weight", reals({1, 1, 2}, {10, 1})}, {"padding", "same"}};
  EXPECT_THAT(reference::conv(args, 1)[0].value.real, ElementsAre(12, 23, 30));
}

TEST(Conv, ComplexFactorsAreNotConjugated) {
  const Args args = {{"input", reals({1, 1}, {1, 2}, DType::complex64)},
                     {"weight", reals({1, 1, 1}, {3, 4}, DType::complex64)},
                     {"bias", reals({1}, {100, 200}, DType::complex64)}};
  EXPECT_THAT(reference::conv(args, 1)[0].value.real, ElementsAre(95, 210));
}

TEST(Columns, EachTapHasARowAndFoldingAddsOverlaps) {
  const Args args = {
      {"self", reals({1, 1, 2}, {1, 2})}, {"kernel_size", Shape{1, 2}}, {"dilation", Shape{1, 1}},
      {"padding", Shape{0, 1}},           {"stride", Shape{1, 1}},      {"output_size", Shape{1, 2}}};
  const Array columns = reference::im2col(args)[0].value;
  EXPECT_THAT(columns.real, ElementsAre(0, 1, 2, 1, 2, 0));
  EXPECT_THAT(reference::col2im(args.with({{"self", columns}}))[0].value.real, ElementsAre(2, 4));
}

}  // namespace
}  // namespace crossref::test::convolution_test
