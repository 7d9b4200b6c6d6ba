#include "harness/tools/shrink_search.h"

#include <algorithm>
#include <cmath>

#include "harness/cases/resize.h"
#include "harness/checks/gradient/gradients.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

/// Past this, a case with its values spelt out takes long to send.
constexpr int64_t most_spelt_out = 1 << 14;

/// Faults tend to start at a power of two, or just past one.
std::vector<int64_t> ladder(int64_t top) {
  std::vector<int64_t> rungs = {1, 2, 3};
  for (int64_t power = 4; power < top; power *= 2) rungs.insert(rungs.end(), {power, power + 1});
  std::erase_if(rungs, [&](int64_t rung) { return rung >= top; });
  return rungs;
}

class Reducer {
 public:
  Reducer(Oracle& oracle, Case call) : oracle_(oracle), schema_(oracle.subject().op->schema) {
    adopt(std::move(call));
  }

  Case run() {
    drop_extras();
    // Each kind of change may open the way for another. Values come last, since few of them are left by then.
    constexpr int most_rounds = 8;
    for (int round = 0, before = -1; round < most_rounds && changes_ != before; ++round) {
      before = changes_;
      simplify_arguments();
      simplify_layouts();
      while (shrink_a_size()) {
      }
      if (changes_ == before || round == 0) simplify_values(/*one_by_one=*/round > 0);
    }
    return call_;
  }

 private:
  void adopt(Case call) {
    call_ = std::move(call);
    values_ = make_inputs(call_.args, call_.seed).values;
  }

  bool attempt(Case changed) {
    if (oracle_.ask(changed) != Oracle::Answer::fails || write_case(changed) == write_case(call_))
      return false;
    adopt(std::move(changed));
    ++changes_;
    return true;
  }

  bool attempt(const std::function<void(Case&)>& change) {
    Case changed = call_;
    change(changed);
    return attempt(std::move(changed));
  }

  bool attempt_tensor(const std::string& name, const std::function<void(TensorSpec&)>& change) {
    return attempt([&](Case& call) { change(spec_named(call.args, name)); });
  }

  void drop_extras() {
    attempt([](Case& call) { call.repeat.reset(); });
    attempt([](Case& call) { call.promises.clear(); });
    for (const auto& setting : Settings(call_.settings))
      attempt([&](Case& call) { call.settings.erase(setting.first); });
    if (call_.grads.empty() || attempt([](Case& call) { call.grads.clear(); })) return;
    for (const std::string& layout : grad_layouts()) {
      const auto* now = call_.grads[0].as<std::string>();
      if ((now != nullptr && *now == layout) || attempt([&](Case& call) { call.grads = {layout}; })) break;
    }
  }

  void simplify_arguments() {
    for (const Parameter& parameter : schema_.parameters) {
      const auto works = [&](const Value& value) {
        return attempt([&](Case& call) { call.args.set(parameter.name, value); });
      };
      std::ignore = std::ranges::any_of(plainer_values(parameter, *call_.args.find(parameter.name)), works);
    }
  }

  void simplify_layouts() {
    for (const std::string& name : tensor_names(call_)) {
      const TensorSpec tensor = spec_named(call_.args, name);
      const Array values = tensor_named(values_, name);
      if (!tensor.view_of.empty() || tensor.stored) {
        attempt_tensor(name, [&](TensorSpec& own) {
          own.view_of.clear();
          if (tensor.stored) own.stored.reset();
          if (!tensor.stored) set_values(own, values);
        });
      }
      if (tensor.offset != 0) attempt_tensor(name, [](TensorSpec& own) { own.offset = 0; });
      if (tensor.strides) attempt_tensor(name, [](TensorSpec& own) { own.strides.reset(); });
    }
  }

  bool attempt_size(const Case& start, const Args& values, const SizeGroup& group, int64_t size) {
    const int64_t elements = input_elements(start);
    for (const Keep keep : {Keep::fill, Keep::head, Keep::tail}) {
      if (keep != Keep::fill && elements / group.size * size > most_spelt_out) break;
      std::optional<Case> changed = resized(oracle_.subject(), start, values, group, size, keep);
      if (changed && attempt(*std::move(changed))) return true;
    }
    return false;
  }

  /// It climbs from 1, since small cases are quick, and then halves the last step.
  bool shrink_a_size() {
    for (Case& changed : squeezed(call_)) {
      if (attempt(std::move(changed))) return true;
    }
    const Case start = call_;
    const Args values = values_;
    for (const SizeGroup& group : size_groups(start)) {
      int64_t passes = 0;
      int64_t fails = group.size;
      const auto narrow = [&](int64_t size) {
        (attempt_size(start, values, group, size) ? fails : passes) = size;
      };
      for (const int64_t rung : ladder(group.size)) {
        if (rung < fails && !oracle_.out_of_time()) narrow(rung);
      }
      while (fails - passes > 1 && !oracle_.out_of_time()) narrow((passes + fails) / 2);
      if (fails < group.size) return true;
    }
    return false;
  }

  void simplify_values(bool one_by_one) {
    for (const std::string& name : tensor_names(call_)) {
      const TensorSpec tensor = spec_named(call_.args, name);
      const bool is_constant =
          tensor.fill.kind == Fill::Kind::values && tensor.fill.numbers.size() == 1 && !tensor.stored;
      if (tensor.from || !tensor.view_of.empty() || tensor.fill.kind == Fill::Kind::unset ||
          numel(tensor.sizes) == 0)
        continue;
      if (is_constant && tensor.fill.patches.empty() &&
          (as_double(tensor.fill.numbers[0]) == 0 || as_double(tensor.fill.numbers[0]) == 1))
        continue;
      if (!use_a_pattern(name) && one_by_one && numel(tensor.sizes) <= most_spelt_out)
        simplify_elements(name);
    }
  }

  bool use_a_pattern(const std::string& name) {
    const Array values = tensor_named(values_, name);
    const auto number = [&](int64_t whole) {
      return is_whole(values.dtype) ? Number(whole) : Number(static_cast<double>(whole));
    };
    std::vector<Fill> fills = {fill::constant(number(1)), fill::constant(number(0))};
    for (const int64_t i : {int64_t{0}, values.numel() - 1}) {
      if (is_floating(values.dtype)) fills.push_back(fill::constant(values.real[i]));
      if (is_whole(values.dtype)) fills.push_back(fill::constant(values.whole[i]));
    }
    // A tensor that only marks a few places is simpler than a ramp.
    const Fill before = spec_named(call_.args, name).fill;
    for (const int64_t usual : {1, 0}) {
      if (before.patches.empty()) break;
      fills.push_back(fill::constant(number(usual)));
      fills.back().patches = before.patches;
    }
    if (values.numel() > 1 && values.numel() <= 256 && before.patches.empty()) fills.push_back(fill::ramp(1));
    if (values.numel() > 256 && before.patches.empty())
      fills.push_back(fill::values({number(1), number(2), number(0)}));
    const std::string now = write_case(call_);
    for (const Fill& fill : fills) {
      Case changed = call_;
      spec_named(changed.args, name).fill = fill;
      spec_named(changed.args, name).stored.reset();
      if (write_case(changed) == now) return fill.patches.empty();
      if (attempt(std::move(changed))) return true;
    }
    return false;
  }

  /// Sets ever shorter runs of elements to 1 or 0, and rounds those that are left.
  void simplify_elements(const std::string& name) {
    const auto attempt_run = [&](int64_t first, int64_t count, const std::function<double(double)>& change) {
      const Array& before = tensor_named(values_, name);
      Array values = before;
      bool differs = false;
      for (int64_t i = first;
           i < std::min<int64_t>(first + count, std::ssize(values.real) + std::ssize(values.whole)); ++i) {
        const double old = values.at(i);
        if (old == 0 || old == 1 || std::isnan(change(old)) || change(old) == old) continue;
        is_whole(values.dtype)
            ? void(values.whole[i] = static_cast<int64_t>(change(old)))
            : void(values.real[i] =
                       round_to(is_complex(values.dtype) ? DType::float64 : values.dtype, change(old)));
        differs = true;
      }
      return !differs || attempt_tensor(name, [&](TensorSpec& tensor) { set_values(tensor, values); });
    };
    const Array start = tensor_named(values_, name);
    const int64_t count = std::ssize(start.real) + std::ssize(start.whole);
    int tries_left = 200;
    const std::function<void(int64_t, int64_t)> halve = [&](int64_t first, int64_t length) {
      if (--tries_left < 0 ||
          attempt_run(
              first, length, [](double) { return 1.0; }) ||
          attempt_run(first, length, [](double) { return 0.0; }) || length == 1)
        return;
      halve(first, length / 2);
      halve(first + length / 2, length - length / 2);
    };
    halve(0, count);
    if (is_whole(start.dtype) || attempt_run(0, count, [](double x) { return std::nearbyint(x); })) return;
    attempt_run(0, count, [](double x) { return std::nearbyint(8 * x) / 8; });
  }

  Oracle& oracle_;
  const Schema& schema_;
  Case call_;
  Args values_;
  int changes_ = 0;
};

}  // namespace

std::vector<std::string> tensor_names(const Case& call) {
  std::vector<std::string> names;
  call.args.for_each_tensor([&](const std::string& name, const TensorSpec&) { names.push_back(name); });
  return names;
}

std::vector<Value> plainer_values(const Parameter& parameter, const Value& value) {
  std::vector<Value> values;
  if (parameter.default_value) values.push_back(*parameter.default_value);
  if (parameter.optional) values.emplace_back();
  const auto* list = value.as<Value::List>();
  if (list != nullptr && parameter.kind == Parameter::Kind::tensor) {
    for (std::size_t i = 0; i < list->size() && list->size() > 1; ++i) {
      Value::List fewer = *list;
      fewer.erase(fewer.begin() + static_cast<int64_t>(i));
      values.emplace_back(fewer);
    }
  } else if (list != nullptr && parameter.kind == Parameter::Kind::integer &&
             parameter.name.find("dim") == std::string::npos) {
    for (const int64_t number : {0, 1, 2}) values.emplace_back(Shape(list->size(), number));
  } else if (value.as<bool>() != nullptr && !parameter.default_value) {
    values.emplace_back(false);
  } else if (value.as<int64_t>() != nullptr && !parameter.default_value &&
             parameter.name.find("dim") == std::string::npos) {
    values.insert(values.end(), {0, 1, 2});
  } else if (value.as<double>() != nullptr && !parameter.default_value &&
             parameter.name.find("eps") == std::string::npos) {
    values.insert(values.end(), {1.0, 0.0});
  }
  // What comes after the present value is no simpler.
  const auto spelt = [](const Value& any) { return write_case({.args = {{"value", any}}}); };
  values.erase(std::ranges::find(values, spelt(value), spelt), values.end());
  return values;
}

Case reduce(Oracle& oracle, Case call) { return Reducer(oracle, std::move(call)).run(); }

}  // namespace crossref::harness
