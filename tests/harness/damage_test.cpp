// Every op of the registry, in every dtype, on ATen with its first output damaged in generic ways.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "harness/accuracy.h"
#include "harness/backend.h"
#include "harness/case_runner.h"
#include "harness/codec.h"
#include "harness/subject.h"
#include "harness/torch_types.h"

namespace crossref {
namespace {

/// Changes an output's values. It says whether they left it anything to change.
using Damage = std::function<bool(Array&)>;

/// Flips an integer's last bit, and moves a floating element by a quarter of its own size and of the mean
/// size.
bool spoil(Array& array, int64_t first, int64_t count) {
  double mean = 0;
  for (const double value : array.real) mean += std::isfinite(value) ? std::abs(value) / array.numel() : 0;
  for (int64_t i = std::max<int64_t>(first, 0); i < first + count; ++i) {
    if (is_whole(array.dtype)) {
      array.whole[i] ^= 1;
    } else {
      const double value = array.real[i];
      array.real[i] =
          std::isfinite(value) && mean > 0 ? round_to(array.dtype, value + (std::abs(value) + mean) / 4) : 1;
    }
  }
  return true;
}

bool put_nan(Array& array) {
  const auto finite = std::ranges::find_if(array.real, [](double value) { return std::isfinite(value); });
  if (finite != array.real.end()) *finite = NAN;
  return finite != array.real.end();
}

class DamagingBackend : public Backend {
 public:
  Damage damage;
  bool damaged = false;

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& /*op*/) const override { return true; }

  [[nodiscard]] Program prepare(const Graph& graph) override {
    return interpret(graph, [this](const c10::OperatorHandle& op, torch::jit::Stack& stack, Findings&) {
      op.callBoxed(stack);
      c10::IValue& first = stack.at(0);
      damaged = first.isScalar() && damage && damage_number(first);
      if (first.isScalar()) return;
      const at::Tensor output = (first.isList() ? first.toListRef()[0] : first).toTensor();
      if (!damage || !output.defined() || output.numel() == 0 || !output.is_non_overlapping_and_dense())
        return;
      auto* bytes = static_cast<std::byte*>(output.data_ptr());
      Array values =
          decode(dtype_of(output.scalar_type()).value(), output.sizes().vec(), output.strides().vec(), bytes);
      damaged = damage(values);
      encode(values, values.strides, bytes);
    });
  }

 private:
  bool damage_number(c10::IValue& number) const {
    Array value = number.isDouble() ? Array{.real = {number.toDouble()}}
                                    : Array{.dtype = DType::int64, .whole = {number.toScalar().toLong()}};
    const bool changed = damage(value);
    number = number.isDouble() ? c10::IValue(value.real[0])
             : number.isBool() ? c10::IValue(value.whole[0] != 0)
                               : c10::IValue(value.whole[0]);
    return changed;
  }
};

bool fails_on_values(const Result& result) {
  return result.findings.failed(Check::element) || result.findings.failed(Check::rmse) ||
         result.findings.failed(Check::nonfinite);
}

class GenericDamage : public testing::TestWithParam<std::string> {
 protected:
  /// Small cases of ordinary values, which ATen passes.
  std::vector<Case> sound_cases(DType dtype) {
    backend_.damage = nullptr;
    std::vector<Case> cases = make_cases(*find_op(GetParam()), {.dtype = dtype, .predict = predict});
    std::erase_if(cases, [&](const Case& call) {
      const bool plain = call.sample.ends_with("/contiguous") || find_op(GetParam())->is_view;
      if (!call.sample.starts_with("layout/") || !plain) return true;
      const Result result = runner_.run(call);
      return !result.unchecked.empty() || fails_on_values(result);
    });
    return cases;
  }

  /// How many of the cases the damage changed, and in how many it was caught.
  std::pair<int, int> count(const std::vector<Case>& cases, const Damage& damage) {
    backend_.damage = damage;
    std::pair<int, int> counts;
    for (const Case& call : cases) {
      const bool caught = fails_on_values(runner_.run(call));
      counts.first += backend_.damaged ? 1 : 0;
      counts.second += backend_.damaged && caught ? 1 : 0;
    }
    return counts;
  }

  DamagingBackend backend_;
  CaseRunner runner_{backend_, "cpu", {}};
};

TEST_P(GenericDamage, IsCaughtInEveryDtype) {
  const OpInfo& op = *find_op(GetParam());
  for (const DType dtype : op.dtypes) {
    SCOPED_TRACE(name(dtype));
    // An in-place form of an op that makes floating results has only invalid calls in the other dtypes.
    const std::vector<Case> all = make_cases(op, {.dtype = dtype, .predict = predict});
    if (is_whole(dtype) && std::ranges::count(all, Outcome::error, &Case::outcome) == std::ssize(all))
      continue;
    const std::vector<Case> cases = sound_cases(dtype);
    const auto always_caught = [&](const char* kind, const Damage& damage, bool must_apply) {
      const auto [changed, caught] = count(cases, damage);
      EXPECT_EQ(caught, changed) << kind;
      EXPECT_TRUE(changed > 0 || !must_apply) << kind;
    };
    always_caught("one element", [](Array& a) { return spoil(a, a.numel() / 2, 1); }, true);
    always_caught("the tail", [](Array& a) { return spoil(a, a.numel() - 3, 3); }, true);
    always_caught("a NaN", put_nan, false);

    // The limit here is that of a sum of 64 terms whose sensitivity is its size. Some case must be as strict.
    const auto [scaled, caught] = count(cases, [&](Array& a) {
      const double unit = unit_roundoff(a.dtype) + 4 * accumulator_roundoff(a.dtype) * 8 * 2;
      const double inner = op.accuracy.rounds_intermediate.empty() ? 0 : 2 * unit_roundoff(a.dtype);
      const double limit = a.numel() >= least_for_rmse ? rmse_limit : 2 * element_limit;
      for (double& value : a.real) value = round_to(a.dtype, value * (1 + 1.25 * limit * (unit + inner)));
      return !a.real.empty();
    });
    EXPECT_TRUE(scaled == 0 || caught > 0) << "a scale just past the limit";
  }
}

std::vector<std::string> registry() {
  std::vector<std::string> names;
  for (const OpInfo* op : all_ops()) names.push_back(op->name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Registry, GenericDamage, testing::ValuesIn(registry()), [](const auto& info) {
  std::string name = info.param.substr(std::strlen("aten::"));
  std::ranges::replace(name, '.', '_');
  return name;
});

}  // namespace
}  // namespace crossref
