// The `random` check, on ATen's random ops with faults planted in what they draw.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "harness/cases/subject.h"
#include "harness/run/case_runner.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/codec.h"
#include "harness/torch/torch_types.h"

namespace crossref {
namespace {

using namespace crossref::harness;

using testing::HasSubstr;
using Fault = std::function<void(Array&)>;

class FaultyBackend : public TorchBackend {
 public:
  explicit FaultyBackend(Fault fault) : fault_(std::move(fault)) {}

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& /*op*/) const override { return true; }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    return interpret(graph, [this](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings&) {
      op.callBoxed(stack);
      const at::Tensor& output = stack.at(0).toTensor();
      auto* bytes = static_cast<std::byte*>(output.data_ptr());
      Array values =
          decode(dtype_of(output.scalar_type()).value(), output.sizes().vec(), output.strides().vec(), bytes);
      fault_(values);
      encode(values, values.strides, bytes);
    });
  }

 private:
  Fault fault_;
};

/// The failures of one of the op's own samples, which the sound kernel must pass.
std::string complaint(const std::string& op, const std::string& sample, const Fault& fault,
                      DType dtype = DType::float32) {
  const std::vector<Case> cases = make_cases(*find_op("aten::" + op), {.dtype = dtype, .predict = predict});
  const auto call = std::ranges::find(cases, sample, &Case::sample);
  if (call == cases.end()) return "there is no such sample";
  const auto run = [&](const Fault& planted) {
    FaultyBackend backend(planted);
    return CaseRunner(backend, "cpu", {}).run(*call).findings;
  };
  const Findings sound = run([](Array&) {});
  EXPECT_TRUE(sound.failures.empty() && sound.passed(Check::random)) << op << " " << sample;
  std::string messages;
  for (const Failure& failure : run(fault).failures) messages += failure.message + "\n";
  return messages;
}

Fault each(const std::function<double(double)>& change) {
  return [change](Array& x) { std::ranges::transform(x.real, x.real.begin(), change); };
}

constexpr const char* many = "distribution/65543";

TEST(RandomCheck, CatchesADrawOutsideTheRange) {
  EXPECT_THAT(complaint("rand", "size/129", [](Array& x) { x.real[5] = 1; }), HasSubstr("element [5] is 1,"));
  EXPECT_THAT(complaint("randn", "size/1", [](Array& x) { x.real[0] = NAN; }), HasSubstr("is nan"));
  EXPECT_THAT(complaint("randint.low", "size/17", [](Array& x) { x.real[0] = 100; }), HasSubstr("[3, 100)"));
  EXPECT_THAT(complaint("multinomial", "size/3x4099/replaced", [](Array& x) { x.whole[0] = 0; }),
              HasSubstr("positive weight"));
}

TEST(RandomCheck, CatchesAnotherDistribution) {
  EXPECT_THAT(complaint("rand", many, each([](double x) { return x * 0.999; })), HasSubstr("quantile"));
  EXPECT_THAT(complaint("randn", many, each([](double x) { return x * 1.1; })), HasSubstr("quantile"));
  EXPECT_THAT(complaint("randn", many, each([](double x) { return std::clamp(x, -2.8, 2.8); })),
              HasSubstr("quantile"));
  EXPECT_THAT(complaint("exponential_", "lambd=3", each([](double x) { return x * 9; })), HasSubstr("want"));
  EXPECT_THAT(complaint("bernoulli.p", "size/3x343", each([](double x) { return 1 - x; })),
              HasSubstr("quantile"));
}

TEST(RandomCheck, CatchesIntegersWithoutLowBits) {
  const Fault even = [](Array& x) {
    for (int64_t& value : x.whole) value &= ~int64_t{1};
  };
  EXPECT_THAT(complaint("randint.low", "distribution/3*2^40", even, DType::int64), HasSubstr("odd"));
}

TEST(RandomCheck, CatchesDrawsThatDependOnEachOther) {
  const Fault shared_seed = [](Array& x) { std::copy_n(x.real.begin(), 1000, x.real.begin() + 21001); };
  EXPECT_THAT(complaint("rand", many, shared_seed), HasSubstr("repeat those"));
  const Fault mirrored = [](Array& x) {
    for (std::size_t i = 1; i < x.real.size(); i += 2) x.real[i] = -x.real[i - 1];
  };
  EXPECT_THAT(complaint("randn", "size/3x343", mirrored), HasSubstr("not independent"));
  EXPECT_THAT(complaint("randn", "size/129", [](Array& x) { std::fill(x.real.end() - 5, x.real.end(), 0); }),
              HasSubstr("repeat those"));
}

TEST(RandomCheck, CatchesAPoorShuffle) {
  const auto shuffle = [](const Fault& fault) {
    return complaint("randperm", "special_values/longest", fault);
  };
  EXPECT_THAT(shuffle([](Array& x) { x.real[1] = x.real[0]; }), HasSubstr("that is new"));
  EXPECT_THAT(shuffle([](Array& x) { std::iota(x.real.begin(), x.real.end(), 0); }), HasSubstr("in place"));
  EXPECT_THAT(shuffle([](Array& x) { std::sort(x.real.begin(), x.real.begin() + 9000); }),
              HasSubstr("one before"));
  EXPECT_THAT(
      shuffle([](Array& x) { std::ranges::stable_partition(x.real, [](double v) { return v < 30000; }); }),
      HasSubstr("stay among"));
}

TEST(RandomCheck, CatchesAGeneratorThatIsMisused) {
  const auto draw = [](Array& x, uint64_t seed) {
    for (std::size_t i = 0; i < x.real.size(); ++i) x.real[i] = Random(seed, "own").uniform(i) * 0.9999;
  };
  EXPECT_THAT(complaint("rand", "size/129", [&](Array& x) { draw(x, 0); }), HasSubstr("does not advance"));
  uint64_t calls = 0;
  EXPECT_THAT(complaint("rand", "size/129", [&](Array& x) { draw(x, ++calls); }), HasSubstr("the same seed"));
  calls = 0;
  EXPECT_THAT(complaint("rand", "size/129", [&](Array& x) { draw(x, ++calls == 3 ? 1 : 0); }),
              HasSubstr("another seed"));
}

TEST(RandomCheck, HoldsDropoutToItsMaskAndScale) {
  EXPECT_THAT(complaint("native_dropout", "size/129", each([](double x) { return x * 0.7; })),
              HasSubstr("wrong"));
  EXPECT_THAT(
      complaint("native_dropout", "size/129", [](Array& x) { std::ranges::replace(x.real, 0.0, 1.0); }),
      HasSubstr("wrong"));
}

}  // namespace
}  // namespace crossref
