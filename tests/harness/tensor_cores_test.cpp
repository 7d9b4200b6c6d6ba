// The accuracy rule for a record's formula, on a model of the arithmetic of tensor cores.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/checks/value_check.h"
#include "opinfo/case/fill.h"
#include "reference/matmul.h"

namespace crossref {
namespace {

using namespace crossref::harness;

struct Cores {
  int bits;   ///< The fraction bits that each term keeps.
  int group;  ///< The terms that are added at once.
  int run;    ///< The terms after which the sum goes into a float32.
};

constexpr int long_sum = 16384;
constexpr Cores ampere{24, 8, long_sum}, ada_promoted{13, 16, 128}, ada_fast{13, 16, long_sum};

struct LongProduct {
  DType input = DType::float16;
  DType output = DType::float32;
  Cores cores = ampere;
  bool has_one_sign = true;
  int dropped = 0;  ///< The number of terms that the kernel leaves out.
  std::string device = "cuda";
  bool is_declared = true;  ///< Accuracy::matrix_product
  bool asks_for_speed = false;
};

double summed(const Array& a, const Array& b, int64_t row, int64_t column, const LongProduct& product) {
  const auto cut = [](double x, int exponent) {
    return std::ldexp(std::trunc(std::ldexp(x, -exponent)), exponent);
  };
  const auto exponent = [](double x) { return x == 0 ? -500 : std::ilogb(x); };
  const auto [bits, group, run] = product.cores;
  double total = 0;
  double sum = 0;
  for (int first = product.dropped; first < long_sum; first += group) {
    const auto left = [&](int i) { return a.real[row * long_sum + first + i]; };
    const auto right = [&](int i) { return b.real[(first + i) * b.sizes[1] + column]; };
    int top = exponent(sum);
    for (int i = 0; i < group; ++i) top = std::max(top, exponent(left(i)) + exponent(right(i)));
    sum = cut(sum, top - bits);
    for (int i = 0; i < group; ++i) sum += cut(left(i) * right(i), top - bits);
    sum = cut(sum, exponent(sum) - std::min(bits, 23));
    if ((first + group) % run == 0) total += std::exchange(sum, 0);
  }
  return round_to(product.output, total);
}

Findings findings_of(const LongProduct& product) {
  constexpr int64_t side = 4;
  const Fill values = product.has_one_sign ? fill::uniform(0, 1) : fill::normal();
  const Array a = generate(values, product.input, {side, long_sum}, 0, "a");
  const Array b = generate(values, product.input, {long_sum, side}, 0, "b");
  const Formula formula = [&](const Args& args) {
    Array c = reference::product(args.tensor("a"), args.tensor("b"));
    c.dtype = product.output;
    return reference::outputs(std::move(c));
  };
  const Subject subject{
      .info = {.reference = formula,
               .accuracy = {.reduces = [](const Args&) { return long_sum; },
                            .matrix_product = product.is_declared,
                            .accumulates_fast = [&](const Args&) { return product.asks_for_speed; }}},
      .reference = ReferenceKind::eigen};
  const Inputs inputs{.values = {{"a", a}, {"b", b}}};
  const Outputs want = formula(inputs.values);
  Array got = want[0].value;
  for (int64_t i = 0; i < side * side; ++i) got.real[i] = summed(a, b, i / side, i % side, product);
  const Execution execution{.outputs = {{.value = std::move(got)}}};
  Result result;
  check_values({subject, inputs, Case(), product.input, product.device, execution, execution, &want}, result);
  EXPECT_EQ(result.unchecked, "");
  return result.findings;
}

bool passes_by(Allowance allowance, const LongProduct& product) {
  const Findings findings = findings_of(product);
  return findings.failures.empty() && findings.used(allowance);
}

bool is_inaccurate(const LongProduct& product) { return findings_of(product).failed(Check::rmse); }

TEST(TensorCores, TheBiasOfTruncationPassesOnlyInAProductOnAGpu) {
  EXPECT_TRUE(passes_by(Allowance::tensor_cores, {}));
  EXPECT_TRUE(is_inaccurate({.device = "cpu"}));
  EXPECT_TRUE(is_inaccurate({.is_declared = false}));
  EXPECT_TRUE(is_inaccurate({.input = DType::float32}));
}

TEST(TensorCores, OneDroppedTileOf512Fails) {
  EXPECT_TRUE(is_inaccurate({.dropped = 32}));
  EXPECT_TRUE(is_inaccurate({.output = DType::float16, .dropped = 32}));
  EXPECT_TRUE(is_inaccurate({.output = DType::bfloat16, .has_one_sign = false, .dropped = 32}));
}

TEST(TensorCores, Float8MustBePromotedUnlessTheCallAsksForSpeed) {
  constexpr DType float8 = DType::float8_e4m3fn;
  EXPECT_TRUE(passes_by(Allowance::float8_tensor_cores, {.input = float8, .cores = ada_promoted}));
  EXPECT_TRUE(is_inaccurate({.input = float8, .cores = ada_promoted, .dropped = 128}));
  EXPECT_TRUE(is_inaccurate({.input = float8, .cores = ada_promoted, .has_one_sign = false, .dropped = 32}));
  EXPECT_EQ(findings_of({.input = float8, .cores = ada_fast}).failures.at(0).allowed_by,
            Allowance::float8_fast_accum);
  EXPECT_TRUE(
      passes_by(Allowance::float8_fast_accum, {.input = float8, .cores = ada_fast, .asks_for_speed = true}));
}

}  // namespace
}  // namespace crossref
