#include <gmock/gmock.h>

#include <cmath>

#include "reference/grid_sample.h"
#include "reference/upsample.h"
#include "tests/support/arrays.h"

namespace crossref::test::resample_test {
namespace {

using reference::Filter;
using reference::GridMode;
using reference::GridPadding;
using reference::GridSampling;
using reference::Upsampling;
using testing::DoubleEq;
using testing::ElementsAre;

Args resize(const std::vector<double>& row, int64_t size, bool align_corners = false) {
  return {{"self", reals({1, 1, std::ssize(row)}, row)},
          {"output_size", Shape{size}},
          {"align_corners", align_corners}};
}

std::vector<double> upsampled(Filter filter, const Args& args) {
  return Upsampling{filter, 1}(args)[0].value.real;
}

TEST(Upsample, NearestGoesByLeftEdgesAndNearestExactByCentres) {
  EXPECT_THAT(upsampled(Filter::nearest, resize({1, 2, 3, 4, 5}, 2)), ElementsAre(1, 3));
  EXPECT_THAT(upsampled(Filter::nearest_exact, resize({1, 2, 3, 4, 5}, 2)), ElementsAre(2, 4));
}

TEST(Upsample, FiltersWeighTheirNeighbours) {
  EXPECT_THAT(upsampled(Filter::linear, resize({0, 4}, 4)), ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(upsampled(Filter::linear, resize({0, 4}, 3, true)), ElementsAre(0, 2, 4));
  // Halfway between pixels, the cubic weights are -3, 19, 19 and -3, over 32.
  EXPECT_THAT(upsampled(Filter::cubic, resize({0, 0, 32}, 5, true)), ElementsAre(0, -3, 0, 16, 32));
  // The edge cuts 1, 3, 3, 1 down to 3, 3, 1.
  EXPECT_THAT(upsampled(Filter::linear_aa, resize({0, 0, 7, 0}, 2)), ElementsAre(DoubleEq(1), DoubleEq(3)));
}

TEST(Upsample, LanczosReachesThreePixels) {
  // Halfway between pixels, its weights are as 225, -50 and 9 to either side.
  const Args args = resize({368, 0, 0, 0, 0, 0}, 9);
  EXPECT_NEAR(upsampled(Filter::lanczos_aa, args)[4], 9, 1e-12);
}

TEST(Upsample, TheGradientIsTheTranspose) {
  const Args args = {{"grad_output", reals({1, 1, 4}, {1, 4, 8, 16})},
                     {"output_size", Shape{4}},
                     {"input_size", Shape{1, 1, 2}},
                     {"align_corners", false}};
  EXPECT_THAT(upsampled(Filter::linear, args), ElementsAre(6, 23));
}

TEST(Upsample, OnlyAPixelOnABoundaryHasAChoice) {
  const Args args = resize({1, 2}, 82);
  const Upsampling op = {Filter::nearest, 1};
  Outputs want = op(args);
  Array got = want[0].value;
  got.real[41] = got.real[42] = 1;
  op.accept_alternatives(args, {got}, want);
  EXPECT_EQ(want[0].value.real[41], 1);
  EXPECT_EQ(want[0].value.real[42], 2);
}

/// Points on one row of four pixels, whose centres are at -0.75, -0.25, 0.25 and 0.75.
Args on_a_row(const std::vector<double>& places, GridMode mode, GridPadding padding) {
  std::vector<double> grid;
  for (const double x : places) grid.insert(grid.end(), {x, 0});
  return {{"input", reals({1, 1, 1, 4}, {2, 4, 8, 16})},
          {"grid", reals({1, 1, std::ssize(places), 2}, grid)},
          {"interpolation_mode", static_cast<int>(mode)},
          {"padding_mode", static_cast<int>(padding)},
          {"align_corners", false}};
}

std::vector<double> sampled(const Args& args) { return GridSampling{2}(args)[0].value.real; }

TEST(GridSample, EachPaddingHasItsOwnValuesOutside) {
  using enum GridPadding;
  const std::vector<double> places = {0, 1, 1.5, NAN};
  EXPECT_THAT(sampled(on_a_row(places, GridMode::linear, zeros)), ElementsAre(6, 8, 0, 1));
  EXPECT_THAT(sampled(on_a_row(places, GridMode::linear, border)), ElementsAre(6, 16, 16, 2));
  EXPECT_THAT(sampled(on_a_row(places, GridMode::linear, reflection)), ElementsAre(6, 16, 12, 2));
  EXPECT_THAT(sampled(on_a_row({0}, GridMode::cubic, zeros)), ElementsAre((19 * 12 - 3 * 18) / 32.0));
}

TEST(GridSample, ATieGoesToTheEvenPixel) {
  EXPECT_THAT(sampled(on_a_row({-0.5, 0, 0.5}, GridMode::nearest, GridPadding::zeros)), ElementsAre(2, 8, 8));
}

TEST(GridSample, AReflectionTurnsTheSlopeRound) {
  const Outputs grads = GridSampling{2}(on_a_row({0, 1.5}, GridMode::linear, GridPadding::reflection)
                                            .with({{"grad_output", reals({1, 1, 1, 2}, {2, 4})},
                                                   {"output_mask", Args::Value::List{true, true}}}));
  EXPECT_THAT(grads[0].value.real, ElementsAre(0, 1, 3, 2));
  EXPECT_THAT(grads[1].value.real, ElementsAre(16, 0, -64, 0));
}

TEST(AffineGrid, MapsThePixelsCentres) {
  const Args args = {
      {"theta", reals({1, 2, 3}, {2, 7, 1, 4, 7, 0})}, {"size", Shape{1, 1, 1, 2}}, {"align_corners", false}};
  EXPECT_THAT(reference::affine_grid_generator(args)[0].value.real, ElementsAre(0, -2, 2, 2));
}

}  // namespace
}  // namespace crossref::test::resample_test
