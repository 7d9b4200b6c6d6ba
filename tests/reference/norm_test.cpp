#include "reference/norm.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/arrays.h"

namespace crossref::reference::norm_test {
namespace {

using test::reals;
using Reals = std::vector<double>;

Args last_dim(const Array& input) {
  return {{"input", input}, {"normalized_shape", Shape{input.sizes.back()}}, {"eps", 0.0}};
}

TEST(RmsNorm, AddsEpsInsideTheRoot) {
  const Args args = last_dim(reals({2}, {3, -3})).with({{"eps", 7.0}, {"weight", reals({2}, {4, 8})}});
  EXPECT_EQ(rms_norm(args)[0].value.real, (Reals{3, -6}));
}

TEST(RmsNorm, DefaultEpsOfAHalfTypeIsThatOfFloat32) {
  const Args args = last_dim(reals({1}, {0x1p-12}, DType::float16)).with({{"eps", none}});
  EXPECT_DOUBLE_EQ(rms_norm(args)[0].value.real[0], 1 / std::sqrt(3.0));
}

TEST(LayerNorm, KeepsASmallSpreadBesideALargeMean) {
  const Outputs got = native_layer_norm(last_dim(reals({1, 2}, {1e12 - 2, 1e12 + 2}, DType::float64)));
  EXPECT_EQ(got[0].value.real, (Reals{-1, 1}));
  EXPECT_EQ(got[1].value.real, Reals{1e12});
  EXPECT_EQ(got[2].value.real, Reals{0.5});
  EXPECT_EQ(got[2].value.sizes, (Shape{1, 1}));
}

TEST(LayerNorm, StatisticsAreOpenBesideAnInfinityButNotBesideNaN) {
  const Outputs got = native_layer_norm(last_dim(reals({2, 2}, {1, HUGE_VAL, 1, NAN})));
  EXPECT_EQ(got[1].leeway, (std::vector{Leeway::nonfinite, Leeway::none}));
  EXPECT_TRUE(got[0].leeway.empty());
}

TEST(LayerNorm, RefusesSizesThatDoNotFit) {
  const Args valid = last_dim(reals({1, 2}, {1, 2}));
  EXPECT_THROW(layer_norm(valid.with({{"normalized_shape", Shape{1, 1, 2}}})), Invalid);
  EXPECT_THROW(layer_norm(valid.with({{"bias", reals({1}, {0})}})), Invalid);
}

TEST(LayerNormBackward, AgreesWithCentralDifferencesOfTheForward) {
  const Array dy = reals({2, 3}, {1, -2, 0.5, 3, 1, -1});
  const Args forward =
      last_dim(reals({2, 3}, {1, 2, 4, -1, 0.5, 3}))
          .with({{"weight", reals({3}, {2, -1, 3})}, {"bias", reals({3}, {1, 1, 0})}, {"eps", 0.1}});
  const Outputs saved = native_layer_norm(forward);
  const Outputs gradients =
      native_layer_norm_backward(forward.with({{"grad_out", dy},
                                               {"mean", saved[1].value},
                                               {"rstd", saved[2].value},
                                               {"output_mask", Args::Value::List(3, true)}}));
  for (const auto& [output, name] : {std::pair{0, "input"}, {1, "weight"}, {2, "bias"}}) {
    for (int64_t i = 0; i < forward.tensor(name).numel(); ++i) {
      double slope = 0;
      for (const double step : {1e-5, -1e-5}) {
        Args moved = forward;
        moved.tensor(name).real[i] += step;
        const Reals y = layer_norm(moved)[0].value.real;
        for (std::size_t j = 0; j < y.size(); ++j) slope += dy.real[j] * y[j] / (2 * step);
      }
      EXPECT_NEAR(gradients[output].value.real[i], slope, 1e-7) << name << " " << i;
    }
  }
}

TEST(GroupNorm, HasStatisticsForEachGroupAndWeightsForEachChannel) {
  const Outputs got = native_group_norm({{"input", reals({1, 4}, {0, 2, 10, 14})},
                                         {"weight", reals({4}, {1, 2, 3, 4})},
                                         {"N", 1},
                                         {"C", 4},
                                         {"HxW", 1},
                                         {"group", 2},
                                         {"eps", 0.0}});
  EXPECT_EQ(got[0].value.real, (Reals{-1, 2, -3, 4}));
  EXPECT_EQ(got[1].value.real, (Reals{1, 12}));
}

Args batch(bool training) {
  return {{"input", reals({2, 2}, {0, 10, 2, 14})},
          {"running_mean", reals({2}, {5, 0})},
          {"running_var", reals({2}, {1, 4})},
          {"training", training},
          {"momentum", 0.25},
          {"eps", 0.0}};
}

TEST(BatchNorm, TrainsWithTheBiasedVarianceAndRemembersTheUnbiased) {
  const Outputs got = native_batch_norm(batch(true));
  EXPECT_EQ(got[0].value.real, (Reals{-1, -1, 1, 1}));
  EXPECT_EQ(got[3].value.real, (Reals{4, 3}));
  EXPECT_EQ(got[4].value.real, (Reals{1.25, 5}));
  EXPECT_EQ(got[4].writes, "running_var");
}

TEST(BatchNorm, EvaluationUsesTheRunningStatisticsAndLeavesThem) {
  const Outputs got = native_batch_norm(batch(false));
  EXPECT_EQ(got[0].value.real, (Reals{-5, 5, -3, 7}));
  EXPECT_EQ(got[3].value.real, (Reals{5, 0}));
}

}  // namespace
}  // namespace crossref::reference::norm_test
