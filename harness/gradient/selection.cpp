// Which cases get the `gradient` check, for which arguments, and with what incoming gradients.
#include <algorithm>
#include <array>

#include "harness/backend.h"
#include "harness/gradient/check.h"
#include "opinfo/case_file.h"
#include "opinfo/input_error.h"
#include "opinfo/strides.h"

namespace crossref {
namespace {

/// At these, sound formulas overflow in ways that no rule can tell from faults.
constexpr std::array<std::string_view, 6> extreme_values = {"special_values", "binades", "huge",
                                                            "wide",           "tiny",    "extreme"};

/// Sums of the incoming gradients do not vanish, so an accumulator that is too narrow shows.
const Fill incoming_values = fill::normal(0.5, 1);

bool takes_gradient(DType dtype) { return !is_whole(dtype) && facts(dtype).bytes > 1; }

bool has_backward_pass(const Subject& subject) {
  const Operator& op = *subject.op;
  const auto is_buffer = [&](const Parameter& parameter) {
    return parameter.is_out || (parameter.written && !op.is_aten);
  };
  // The backward op of an op has a record of its own, and second derivatives are not checked.
  const bool is_backward = op.is_aten && op.schema.name.find("backward") != std::string::npos;
  return op.autograd != Autograd::none && !is_backward && !subject.info.random.misfit &&
         !subject.info.leaves_unset && std::ranges::none_of(op.schema.parameters, is_buffer);
}

}  // namespace

std::vector<std::string> leaves_of(const Subject& subject, const Arguments& args) {
  std::vector<std::string> leaves;
  args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    const std::string parameter = name.substr(0, name.find('['));
    const bool is_fixed = std::ranges::count(subject.info.derivative.fixed, parameter) > 0 ||
                          std::ranges::count(subject.info.writes, parameter) > 0 ||
                          parameter.starts_with("running_");
    if (takes_gradient(tensor.dtype) && !is_fixed) leaves.push_back(name);
  });
  return leaves;
}

void add_gradients(const Subject& subject, const Backend& backend, bool thorough,
                   std::vector<Case>& samples) {
  if (!has_backward_pass(subject) || !backend.differentiates()) return;
  const Operator& op = *subject.op;
  const bool is_in_place = !op.schema.returns.empty() && !op.schema.returns[0].empty();
  for (Case& call : samples) {
    const auto is_named = [&](std::string_view kind) { return call.sample.find(kind) != std::string::npos; };
    if (call.outcome != Outcome::value || call.repeat || std::ranges::any_of(extreme_values, is_named) ||
        input_elements(call) > (op.is_aten ? 1 << 14 : 1 << 18) || leaves_of(subject, call.args).empty())
      continue;
    // Autograd needs a copy of what the op writes, which cannot share its elements.
    const auto* target = is_in_place ? call.args.get_if<TensorSpec>(op.schema.returns[0]) : nullptr;
    if (target != nullptr && !subject.info.is_view && is_expanded(target->sizes, target->actual_strides()))
      continue;
    const uint64_t lot = hash_name(call.seed, call.sample + std::string(name(call.dtype.value())));
    const bool is_plain = call.sample.starts_with("layout/") && call.sample.ends_with("/contiguous");
    // ATen's formulas are the same in every dtype and form, and its backward kernels have their own records.
    const bool is_drawn =
        !op.is_aten || thorough || (!is_in_place && (call.dtype == DType::float32 || lot % 8 == 0));
    if (is_plain && (!op.is_aten || !is_in_place)) {
      call.grads = {every_layout};
    } else if (is_plain || is_drawn) {
      call.grads = {is_plain ? "contiguous" : grad_layouts()[lot / 8 % (grad_layouts().size() - 1)]};
    }
  }
}

std::vector<std::pair<std::string, Value::List>> incoming_gradients(const Case& call,
                                                                    const std::vector<TensorSpec>& results) {
  const auto* layout = call.grads.at(0).as<std::string>();
  if (layout == nullptr) {
    const std::string place = (call.origin.empty() ? call.sample : call.origin) + ": grads";
    if (call.grads.size() > results.size())
      throw InputError(
          text("{}: there are {}, and the op has {} results", place, call.grads.size(), results.size()));
    for (std::size_t i = 0; i < call.grads.size(); ++i) {
      const auto* given = call.grads[i].as<TensorSpec>();
      if (given != nullptr && (given->sizes != results[i].sizes || given->dtype != results[i].dtype ||
                               !takes_gradient(given->dtype))) {
        throw InputError(text("{}[{}]: it must be a floating tensor like the result, which is {} {}", place,
                              i, name(results[i].dtype), bracketed(results[i].sizes)));
      }
    }
    return {{"", call.grads}};
  }
  Value::List plain;
  for (const TensorSpec& result : results) {
    plain.push_back(
        takes_gradient(result.dtype)
            ? Value(TensorSpec{.dtype = result.dtype, .sizes = result.sizes, .fill = incoming_values})
            : Value());
  }
  std::vector<std::pair<std::string, Value::List>> all;
  for (const Arrangement arrangement : all_arrangements()) {
    if (*layout != every_layout && *layout != name(arrangement)) continue;
    Value::List changed = plain;
    bool fits = false;
    for (Value& seed : changed) {
      const auto moved = seed.is_none() ? std::nullopt : arranged(*seed.as<TensorSpec>(), arrangement);
      if (moved) seed = *moved;
      fits = fits || moved;
    }
    if (fits) all.emplace_back(name(arrangement), std::move(changed));
  }
  if (all.empty() || *layout == every_layout) all.emplace(all.begin(), "contiguous", std::move(plain));
  return all;
}

}  // namespace crossref
