#include "sim/source/translate.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace crossref::sim {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

std::string in_user_file(const std::string& code) { return translate("# 7 \"my.cu\"\n" + code); }

TEST(Translate, KeepsEveryTokenOnItsLine) {
  const std::string source = "k<A<B<int>>>\n<<<f<g<1>>(n >> 2),\n# 40 \"my.cu\"\n{1, 2}>>>\n(x,\ny);\nlast";
  const std::string result = in_user_file(source);
  EXPECT_EQ(std::ranges::count(result, '\n'), std::ranges::count(source, '\n') + 1);
  EXPECT_THAT(result, HasSubstr("\n# 40 \"my.cu\"\n"));
  EXPECT_THAT(result, HasSubstr("y), ::crossref::sim::launch(\"my.cu\", 8, f<g<1>>(n >> 2), {1, 2});\nlast"));
}

TEST(Translate, LeavesLiteralsAndPlainCppAlone) {
  const std::string source = R"code(auto a = "k<<<1, 1>>>() \" cublasSgemm"; auto b = R"x()" wmma::f <<<)x";
    char c = '"'; int n = 1'000; operator<<<T>(s, t); void host() { asm("pause"); memcpy(a, b, n); return; })code";
  EXPECT_EQ(translate(source), source);
}

TEST(Translate, GivesDeviceTestsTheirCpuFormButKeepsRegistrations) {
  EXPECT_THAT(in_user_file("x.is_cuda() && d == at::kCUDA && t == c10::DeviceType::CUDA"),
              HasSubstr("x.is_cpu() && d == at::kCPU && t == c10::DeviceType::CPU"));
  const std::string registration = "m.impl(\"f\", torch::kCUDA, &f); Library(c10::DispatchKey::CUDA);";
  EXPECT_THAT(in_user_file(registration), HasSubstr(registration));
  EXPECT_THAT(in_user_file("m.impl(\"f\", [](Tensor x) { return x.is_cuda(); });"), HasSubstr("is_cpu"));
  EXPECT_THAT(translate("# 1 \"ATen.h\" 1 3\nx.is_cuda()"), Not(HasSubstr("is_cpu")));
}

TEST(Translate, RefusesVendorLibrariesAndTensorCoresByNameAndLine) {
  const auto refusal = [](const std::string& code, const std::string& message) {
    EXPECT_THAT([&] { in_user_file("\n" + code); },
                ThrowsMessage<Untranslatable>(HasSubstr("my.cu:8: " + message)));
  };
  refusal("cublasSgemm(h);", "cuBLAS (cublasSgemm)");
  refusal("at::cuda::getCurrentCUDABlasHandle();", "cuBLAS (getCurrentCUDABlasHandle)");
  refusal("wmma::mma_sync(c, a, b, c);", "tensor cores (wmma::mma_sync)");
  refusal("__builtin_amdgcn_mfma_f32_4x4x1f32(a);", "tensor cores");
  refusal("cub::DeviceReduce::Sum();", "CUB's device algorithms (cub::DeviceReduce)");
  refusal("k<<<1, 1>>(x);", "this <<< has no >>>");
  refusal("__shared__ int x = 0;", "a __shared__ variable cannot have an initializer");
}

TEST(Translate, SurvivesTextThatIsCutOffAnywhere) {
  const std::string source =
      "__global__ void __launch_bounds__(8) k(int* p) { extern __shared__ A<1, 2> s[], t; asm(\"\\n\" "
      "R\"(a)\"); "
      "if (p) return; std::memcpy(p, s, 4); } void f() { m.impl(\"k\", k); k<<<1, 'c'>>>(p); }";
  int translated = 0;
  for (std::size_t size = 0; size <= source.size(); ++size) {
    try {
      translated += static_cast<int>(!in_user_file(source.substr(0, size)).empty());
    } catch (const Untranslatable& error) {
      EXPECT_THAT(error.what(), HasSubstr("my.cu:7"));
    }
  }
  EXPECT_GT(translated, source.size() / 2);
}

}  // namespace
}  // namespace crossref::sim
