#include <ATen/ops/arange.h>
#include <crossref/gtest.h>
#include <torch/library.h>

#include <cstdlib>

namespace crossref::matchers {
namespace {

using testing::HasSubstr;

TORCH_LIBRARY(matchers, library) {
  library.def("nearly_tanh", [](const at::Tensor& x) { return x.tanh().mul(1.0001); });
  library.def("crash", [](const at::Tensor&) -> at::Tensor { std::abort(); });
}

at::Tensor ramp() { return at::arange(600, at::kFloat).sin().view({20, 30}); }

template <class Subject>
std::string complaint(const testing::Matcher<const Subject&>& matcher, const Subject& subject) {
  testing::StringMatchResultListener listener;
  return matcher.MatchAndExplain(subject, &listener) ? "it matches" : listener.str();
}

TEST(Matchers, JudgeACallByEveryCheck) {
  EXPECT_THAT(Call("aten::_softmax", ramp().t(), -1, false), IsRight());
  EXPECT_THAT(complaint(IsLike("tanh"), Call("matchers::nearly_tanh", ramp())), HasSubstr("noise units"));
  EXPECT_THAT(complaint(IsLike("tanh"), Call("matchers::crash", ramp())), HasSubstr("SIGABRT"));
  EXPECT_THAT(complaint(IsRight(), Call("matchers::nearly_tanh", ramp())), HasSubstr("nothing was checked"));
}

TEST(Matchers, JudgeATensorByThePrecisionOfItsDtype) {
  const at::Tensor want = ramp().to(at::kDouble).exp();
  EXPECT_THAT(want.to(at::kHalf), IsWithinNoiseOf(want));
  EXPECT_THAT(complaint(IsWithinNoiseOf(want), want.to(at::kHalf).to(at::kFloat)), HasSubstr("noise units"));
  const TensorReference sum = [](const std::vector<at::Tensor>& inputs) { return inputs[0].sum(1); };
  EXPECT_THAT(ramp().cumsum(1).select(1, -1), IsWithinNoiseOf(sum, {ramp()}));
  EXPECT_THAT(complaint(IsWithinNoiseOf(sum, {ramp()}), ramp().cumsum(1).select(1, -2)),
              HasSubstr("element"));
}

}  // namespace
}  // namespace crossref::matchers
