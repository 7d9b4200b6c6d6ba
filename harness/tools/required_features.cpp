// Undoes each feature of a small case in turn, and names those without which it passes.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "harness/cases/resize.h"
#include "harness/checks/gradient/gradients.h"
#include "harness/tools/python_text.h"
#include "harness/tools/shrink_search.h"

namespace crossref::harness {
namespace {

std::string describe_layout(const TensorSpec& tensor) {
  // In the order of Arrangement.
  constexpr std::array<std::string_view, 9> words = {"is transposed",
                                                     "is column-major",
                                                     "has gaps between its elements",
                                                     "has gaps between its rows",
                                                     "",
                                                     "is expanded",
                                                     "is expanded",
                                                     "is channels-last",
                                                     "has odd strides in dimensions of size 1"};
  const Shape strides = tensor.actual_strides();
  if (is_expanded(tensor.sizes, strides)) return "is expanded";
  for (const Arrangement arrangement :
       {Arrangement::channels_last, Arrangement::transposed, Arrangement::reversed, Arrangement::sliced,
        Arrangement::padded, Arrangement::odd_unit_strides}) {
    const std::optional<TensorSpec> such = arranged({.sizes = tensor.sizes}, arrangement);
    if (such && same_strides(tensor.sizes, such->actual_strides(), strides))
      return std::string(words[static_cast<std::size_t>(arrangement)]);
  }
  const bool is_channels_last = tensor.sizes.size() >= 4 && strides == channels_last_strides(tensor.sizes);
  return is_channels_last ? "is channels-last" : "has the strides " + bracketed(strides);
}

/// What sets these values apart from ordinary ones.
std::string describe_values(const Array& values) {
  std::set<std::string> unusual;
  for (const double value : values.real) {
    if (!std::isfinite(value)) unusual.insert(std::isnan(value) ? "NaN" : text("{}", value));
  }
  for (const int64_t value : values.whole) {
    if (value < 0 || value > 1) unusual.insert(std::to_string(value));
  }
  const bool has_nonfinite = !unusual.empty();
  for (const double value : values.real) {
    if (!has_nonfinite && value != 0 && value != 1) unusual.insert(text("{:.6g}", value));
  }
  if (unusual.empty() || unusual.size() > 3) return "has values like the case's";
  return "holds " + join({unusual.begin(), unusual.end()}, " and ");
}

class ModelRuns {
 public:
  ModelRuns(Oracle& oracle, const Case& call)
      : oracle_(oracle), call_(call), values_(make_inputs(call.args, call.seed).values) {}

  std::vector<std::string> run() {
    dtype();
    layouts();
    const bool has_layout = !found_.empty();
    sizes(has_layout);
    values();
    arguments();
    for (const auto& [name, value] : call_.settings)
      note(text("the setting {} is {}", name, value),
           [&, key = name](Case& call) { call.settings.erase(key); });
    if (const auto* layout = call_.grads.empty() ? nullptr : call_.grads[0].as<std::string>())
      note("the incoming gradient is " + *layout, [](Case& call) { call.grads = {"contiguous"}; });
    return found_;
  }

 private:
  bool passes(const std::function<void(Case&)>& change) {
    Case changed = call_;
    change(changed);
    return oracle_.ask(changed) == Oracle::Answer::passes;
  }

  void note(const std::string& condition, const std::function<void(Case&)>& undo) {
    if (passes(undo)) found_.push_back(condition);
  }

  void dtype() {
    const std::optional<DType> tested = tested_dtype(call_);
    if (!tested || !is_floating(*tested)) return;
    std::vector<std::string> failing = {std::string(name(*tested))};
    bool any_passes = false;
    for (const DType other : floating_types()) {
      if (other == *tested) continue;
      Case changed = call_;
      changed.dtype = other;
      changed.args.for_each_tensor([&](const std::string& tensor_name, TensorSpec& tensor) {
        if (tensor.dtype != *tested) return;
        if (tensor.stored) set_values(tensor, tensor_named(values_, tensor_name));
        tensor.dtype = other;
      });
      const Oracle::Answer answer = oracle_.ask(changed);
      if (answer == Oracle::Answer::fails) failing.emplace_back(name(other));
      any_passes = any_passes || answer == Oracle::Answer::passes;
    }
    if (any_passes) dtypes_ = "the dtype is " + join(failing, " or ");
  }

  void layouts() {
    call_.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
      const auto undo = [&](const std::function<void(TensorSpec&)>& change) {
        return [&, change](Case& call) { change(spec_named(call.args, name)); };
      };
      if (tensor.strides)
        note(text("`{}` {}", name, describe_layout(tensor)),
             undo([](TensorSpec& own) { own.strides.reset(); }));
      if (tensor.offset != 0)
        note(text("`{}` starts at element {} of its storage", name, tensor.offset),
             undo([](TensorSpec& own) { own.offset = 0; }));
      if (!tensor.view_of.empty())
        note(text("`{}` shares memory with `{}`", name, tensor.view_of),
             undo([](TensorSpec& own) { own.view_of.clear(); }));
      if (numel(tensor.sizes) == 0 &&
          !oracle_.subject().op->schema.find(name.substr(0, name.find('[')))->is_out)
        found_.push_back(text("`{}` is empty", name));
    });
  }

  Oracle::Answer at_size(const SizeGroup& group, int64_t size) {
    std::optional<Case> changed =
        resized(oracle_.subject(), call_, values_, group, size, size < group.size ? Keep::head : Keep::fill);
    return changed ? oracle_.ask(*changed) : Oracle::Answer::unclear;
  }

  /// Layouts differ from each other only along dimensions of size 2 or more.
  void sizes(bool has_layout) {
    std::set<std::pair<std::string, std::size_t>> told;
    for (const SizeGroup& group : size_groups(call_)) {
      const auto is_told = [&](const auto& place) { return told.contains(place); };
      if ((has_layout && group.size == 2) || std::ranges::any_of(group.dims, is_told) ||
          at_size(group, group.size - 1) != Oracle::Answer::passes)
        continue;
      told.insert(group.dims.begin(), group.dims.end());
      const auto& [tensor, dim] = group.dims[0];
      const bool is_last = dim + 1 == tensor_named(values_, tensor).sizes.size();
      const bool goes_on = at_size(group, group.size + 1) != Oracle::Answer::passes ||
                           at_size(group, 2 * group.size) != Oracle::Answer::passes;
      found_.push_back(text("{} of `{}` {} {}", is_last ? "the last size" : text("size {}", dim), tensor,
                            goes_on ? "exceeds" : "is", goes_on ? group.size - 1 : group.size));
    }
  }

  void values() {
    call_.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
      if (tensor.from || !tensor.view_of.empty() || tensor.fill.kind == Fill::Kind::unset) return;
      // Few elements may pass by chance, and ordinary ones may hit the fault or be invalid, as a divisor of 0
      // is.
      int passed = 0;
      int failed = 0;
      for (uint64_t seed = 1; seed <= 8 && failed < 2; ++seed) {
        Case changed = call_;
        set_values(spec_named(changed.args, name),
                   generate(ordinary(tensor.dtype), tensor.dtype, tensor.sizes, seed, name));
        const Oracle::Answer answer = oracle_.ask(changed);
        passed += answer == Oracle::Answer::passes ? 1 : 0;
        failed += answer == Oracle::Answer::fails ? 1 : 0;
      }
      if (passed >= 4 && failed < 2)
        found_.push_back(text("`{}` {}", name, describe_values(tensor_named(values_, name))));
    });
  }

  void arguments() {
    for (const Parameter& parameter : oracle_.subject().op->schema.parameters) {
      const Value& value = *call_.args.find(parameter.name);
      const std::vector<Value> plainer = plainer_values(parameter, value);
      if (plainer.empty() || (parameter.list && !parameter.optional && !parameter.default_value)) continue;
      const std::string condition =
          parameter.kind == Parameter::Kind::tensor ? "given" : python_value(parameter, value);
      note(text("`{}` is {}", parameter.name, condition),
           [&](Case& call) { call.args.set(parameter.name, plainer[0]); });
    }
    if (!dtypes_.empty()) found_.push_back(dtypes_);
  }

  Oracle& oracle_;
  const Case& call_;
  Args values_;
  std::string dtypes_;
  std::vector<std::string> found_;
};

}  // namespace

std::vector<std::string> what_matters(Oracle& oracle, const Case& call) {
  return ModelRuns(oracle, call).run();
}

}  // namespace crossref::harness
