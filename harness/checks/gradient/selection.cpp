#include "harness/checks/gradient/selection.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/backends/backend.h"
#include "harness/checks/gradient/obstacle.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/domain.h"
#include "opinfo/case/settings.h"
#include "opinfo/case/strides.h"
#include "opinfo/case/tags.h"

namespace crossref::harness {
namespace {

/// The nonzero mean makes sums of incoming gradients grow, which exposes an accumulator that is too narrow.
const Fill incoming_values = fill::normal(0.5, 1);

bool is_plain(const Case& call) {
  bool plain = call.axis == Axis::layout && !call.settings.contains("threads");
  call.args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    plain = plain && layout_tag(tensor) == LayoutTag::contiguous && tensor.view_of.empty();
  });
  return plain;
}

uint64_t selection_hash(const Case& call) {
  return hash_name(call.seed, call.sample + std::string(name(call.dtype.value())));
}

const std::string& drawn_layout(const Case& call) {
  return grad_layouts()[selection_hash(call) / 8 % (grad_layouts().size() - 1)];
}

/// The layout of the incoming gradients for a case of an ATen op, or "" to skip the check. Only some cases
/// get it, because ATen's derivative formulas are the same for every dtype and its backward kernels have
/// their own records.
std::string layout_for_aten(const Subject& subject, const Case& call, bool thorough) {
  const Schema& schema = subject.op->schema;
  // The backward op of an op has a record of its own, and second derivatives are not checked.
  if (schema.name.find("backward") != std::string::npos ||
      std::ranges::any_of(schema.parameters, &Parameter::is_out) || call.outcome != Outcome::value ||
      input_elements(call) > 1 << 14)
    return "";
  const bool is_in_place = !schema.returns.empty() && !schema.returns[0].empty();
  if (is_plain(call)) return is_in_place ? "contiguous" : every_layout;
  const bool is_drawn =
      thorough || (!is_in_place && (call.dtype == DType::float32 || selection_hash(call) % 8 == 0));
  return is_drawn ? drawn_layout(call) : "";
}

/// Most cases get a contiguous gradient, since that is what training gives and what a fast path requires.
std::string layout_for_user(const Case& call) {
  if (call.outcome == Outcome::error || call.axis == Axis::invalid) return "";
  const bool is_chosen = is_plain(call) || !call.required.empty();
  if (is_chosen && input_elements(call) <= 1 << 16) return every_layout;
  return call.required.empty() && selection_hash(call) % 4 == 0 ? drawn_layout(call) : "contiguous";
}

bool allows_incoming(const Case& call, const TensorSpec& gradient) {
  const bool is_written = setting(call.settings, "inplace_backward") == "true";
  return allows(call.accepts.layouts, gradient) &&
         !(is_written && layout_tag(gradient) == LayoutTag::expanded);
}

}  // namespace

bool is_trainable(const Subject& subject, const std::string& leaf) {
  return std::ranges::count(subject.trainable, leaf.substr(0, leaf.find('['))) > 0;
}

std::vector<std::string> leaves_of(const Subject& subject, const Arguments& args) {
  std::vector<std::string> leaves;
  args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    const std::string parameter = name.substr(0, name.find('['));
    // PyTorch's norms raise if one of these requires a gradient.
    const bool is_statistic =
        (parameter == "running_mean" || parameter == "running_var") && !is_trainable(subject, name);
    const bool is_fixed = std::ranges::count(subject.info.derivative.fixed, parameter) > 0 ||
                          std::ranges::count(subject.info.writes, parameter) > 0 || is_statistic;
    if (takes_gradient(tensor.dtype) && !is_fixed && tensor.fill.kind != Fill::Kind::unset)
      leaves.push_back(name);
  });
  return leaves;
}

void add_gradients(const Subject& subject, const Backend& backend, bool thorough,
                   std::vector<Case>& samples) {
  for (Case& call : samples) {
    if (!call.grads.empty() || gradient_obstacle(subject, call, backend.differentiates()) ||
        leaves_of(subject, call.args).empty())
      continue;
    std::string layout =
        subject.op->is_aten ? layout_for_aten(subject, call, thorough) : layout_for_user(call);
    if (!layout.empty()) call.grads = {std::move(layout)};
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
    bool is_allowed = true;
    for (Value& seed : changed) {
      const auto moved = seed.is_none() ? std::nullopt : arranged(*seed.as<TensorSpec>(), arrangement);
      if (moved) seed = *moved;
      fits = fits || moved;
      is_allowed = is_allowed && (!moved || allows_incoming(call, *moved));
    }
    if (fits && is_allowed) all.emplace_back(name(arrangement), std::move(changed));
  }
  if (all.empty() || *layout == every_layout) all.emplace(all.begin(), "contiguous", std::move(plain));
  return all;
}

}  // namespace crossref::harness
