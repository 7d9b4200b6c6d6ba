#include "harness/spec/composition.h"

#include <ATen/core/Tensor.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "harness/backend.h"
#include "harness/catalog.h"
#include "harness/intercept.h"
#include "harness/model/ideal.h"
#include "harness/model/live.h"
#include "harness/operands.h"
#include "harness/sensitivity.h"
#include "opinfo/op_info.h"
#include "reports/pattern.h"

namespace crossref {
namespace {

constexpr std::array<std::string_view, 3> ordering = {"aten::topk", "aten::*sort*", "aten::kthvalue"};
constexpr std::array<std::string_view, 6> copying = {"aten::clone", "aten::*copy*", "aten::cat",
                                                     "aten::stack", "aten::*_like", "aten::where.*"};

bool is_among(const std::string& op, std::span<const std::string_view> globs) {
  return std::ranges::any_of(globs, [&](std::string_view glob) { return glob_matches(glob, op); });
}

/// What the registry knows to cancel within the op, for its first result. It may be empty.
std::vector<double> cancelling_terms(const Schema& schema, const torch::jit::Stack& args) {
  const OpInfo* record = find_op(schema.name);
  if (record == nullptr || !record->reference || record->accuracy.matrix_product || record->is_view ||
      (record->accuracy.exact && !record->accuracy.reduces))
    return {};
  try {
    return std::move(record->reference(describe_call(schema, args).values).at(0).cancels);
  } catch (const std::runtime_error&) {
    return {};
  }
}

void shake(const at::Tensor& result, const std::vector<double>& cancels, const Random& random, double step) {
  if (!result.defined() || result.scalar_type() != c10::kDouble || result.numel() == 0) return;
  auto* elements = result.data_ptr<double>();
  int64_t next = 0;
  for_each_offset(result.sizes().vec(), result.strides().vec(), [&](int64_t at) {
    const double size = std::abs(elements[at]) + (next < std::ssize(cancels) ? cancels[next] : 0);
    if (std::isfinite(size)) elements[at] += step * size * random.normal(next);
    ++next;
  });
}

}  // namespace

c10::IValue wide_value(const Parameter& parameter, const Args::Value& value) {
  if (const auto* array = value.as<Array>()) return from_array(*array);
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* whole = value.as<int64_t>()) return *whole;
  if (const auto* real = value.as<double>()) return *real;
  if (const auto* word = value.as<std::string>()) return named_value(parameter.kind, *word, c10::kCPU);
  if (value.is_none()) return {};
  const c10::impl::GenericList list = list_for(parameter);
  for (const Args::Value& item : *value.as<Args::Value::List>()) list.push_back(wide_value(parameter, item));
  return list;
}

Composition compose_in_float64(const std::function<void()>& work) {
  const auto restore =
      c10::make_scope_exit([before = c10::get_default_dtype()] { c10::set_default_dtype(before); });
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(c10::kDouble));
  const std::optional<Draw> draw = current_draw();
  int calls = 0;
  Composition composition;
  const Interception interception(
      Interception::Level::as_written, [&](const c10::OperatorHandle& handle, torch::jit::Stack& stack) {
        const Schema& schema = find_operator(c10::toString(handle.operator_name()))->schema;
        const std::size_t first = stack.size() - schema.parameters.size();
        bool shares_memory = false;
        for (std::size_t i = 0; i < schema.parameters.size(); ++i) {
          const Parameter& parameter = schema.parameters[i];
          shares_memory = shares_memory || (parameter.may_alias && !parameter.written);
          if (!parameter.may_alias &&
              (parameter.kind == Parameter::Kind::tensor || parameter.kind == Parameter::Kind::dtype))
            stack[first + i] = converted(parameter, stack[first + i], c10::kDouble);
        }
        const bool orders = is_among(schema.name, ordering);
        const bool computes = !shares_memory && !is_among(schema.name, copying);
        composition.steps += computes ? 1 : 0;
        composition.sums = composition.sums || (computes && !handle.hasTag(at::Tag::pointwise));
        composition.orders = composition.orders || orders;
        if (!draw || shares_memory) return handle.callBoxed(stack);
        if (orders && stack[first].isTensor()) {
          // Zeros are equal too, and so is all that a kernel flushes to zero.
          stack[first] = stack[first].toTensor().clone();
          shake(stack[first].toTensor(), std::vector<double>(stack[first].toTensor().numel(), 1e-30),
                Random(draw->number, "order"), draw->step);
        }
        const std::vector<double> cancels = cancelling_terms(schema, {stack.begin() + first, stack.end()});
        handle.callBoxed(stack);
        // An op that writes a part of its argument has not rounded the rest.
        const bool is_partial =
            !schema.returns.empty() && !schema.returns[0].empty() && !handle.hasTag(at::Tag::pointwise);
        if (stack.size() > first && stack[first].isTensor() && !is_partial)
          shake(stack[first].toTensor(), cancels, Random(draw->number, std::to_string(calls++)), draw->step);
      });
  work();
  return composition;
}

void excuse_accidents(const Args& args, const Composition& composition, Output& output) {
  if (composition.steps == 1) return;
  bool has_nan = false;
  bool has_infinity = false;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    has_nan = has_nan || std::ranges::any_of(input.real, [](double x) { return std::isnan(x); });
    has_infinity = has_infinity || std::ranges::any_of(input.real, [](double x) { return std::isinf(x); });
  });
  const int64_t parts = is_complex(output.value.dtype) ? 2 : 1;
  // Where an infinity has made a NaN, how far that spreads is an accident too.
  const bool may_spread =
      has_infinity && std::ranges::any_of(output.value.real, [](double x) { return std::isnan(x); });
  for (int64_t i = 0; i < std::ssize(output.value.real); ++i) {
    const double element = output.value.real[i];
    if (may_spread) output.allow(i / parts, Leeway::nonfinite);
    if ((std::isnan(element) && !has_nan) || (std::isinf(element) && !has_infinity))
      output.allow(i / parts, Leeway::any);
  }
}

}  // namespace crossref
