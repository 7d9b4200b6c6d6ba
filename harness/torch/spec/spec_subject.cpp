#include "harness/torch/spec/spec_subject.h"

#include <ATen/core/Tensor.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>

#include "base/input_error.h"
#include "harness/cases/record_subject.h"
#include "harness/checks/discrete.h"
#include "harness/checks/nonfinite.h"
#include "harness/checks/order.h"
#include "harness/torch/convert.h"
#include "harness/torch/executor.h"
#include "harness/torch/float64_call.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/spec/composition.h"
#include "harness/torch/spec/portable_products.h"
#include "harness/torch/spec/script.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

bool may_be_expensive = false;

Array array_of(const c10::IValue& value) {
  if (value.isTensor()) return as_array(value.toTensor());
  if (value.isDouble()) return {.dtype = DType::float64, .real = {value.toDouble()}};
  return {.dtype = value.isBool() ? DType::boolean : DType::int64, .whole = {value.toScalar().toLong()}};
}

/// The message of the op that failed, without the TorchScript traceback.
std::string cause_of(const std::exception& error) {
  const std::string message = message_of(error);
  const std::size_t last = message.rfind("\nRuntimeError: ");
  return first_line(last == std::string::npos ? message : message.substr(last + 15));
}

/// The Composition of a compiled op, of which only the arguments can be observed.
Composition opaque_composition(const Args& args) {
  Composition composition = compose_in_float64([] {}, args);
  composition.is_opaque = composition.sums = true;
  return composition;
}

/// The reference of one spec.
class Reference {
 public:
  Reference(Spec spec, const Schema& schema) : spec_(std::move(spec)), schema_(schema) {
    for (const Parameter& parameter : schema.parameters) {
      const SpecTensor* tensor = spec_.tensor(parameter.name);
      if (tensor != nullptr && tensor->role != Role::input && tensor->role != Role::scratch)
        written_.push_back(parameter.name);
    }
    if (written_.empty() && schema.returns.empty())
      throw InputError(text("{}: {} returns nothing and writes no argument, so nothing could be checked",
                            spec_.path, schema.name));
    if (spec_.reference_op.empty()) {
      script_ = compile_script(spec_, schema, written_);
    } else {
      pair_with_op();
    }
  }

  /// Describes the most recent call.
  [[nodiscard]] const Composition& composition() const { return composition_; }

  [[nodiscard]] const ResultRule& rule_of(const Output& output, std::size_t index) const {
    static const ResultRule plain;
    const bool is_argument =
        !output.writes.empty() || (index < schema_.returns.size() && !schema_.returns[index].empty());
    if (is_argument) return *spec_.tensor(output.writes.empty() ? schema_.returns[index] : output.writes);
    return index < spec_.returns.size() ? spec_.returns[index] : plain;
  }

  Outputs operator()(const Args& args, const StepOptions& treatment) const {
    Stack values;
    try {
      values = evaluate(args, treatment);
    } catch (const Uncovered&) {
      throw;
    } catch (const std::exception& error) {
      throw Uncovered("the reference raises: " + cause_of(error));
    }
    const std::size_t returned = values.size() - written_.size();
    const auto written = [&](const std::string& name) {
      const auto found = std::ranges::find(written_, name);
      return argument(
          args, name,
          found == written_.end() ? c10::IValue() : values[returned + (found - written_.begin())]);
    };
    Outputs outputs;
    std::size_t next = 0;
    for (std::size_t i = 0; i < (schema_.returns_list ? returned : schema_.returns.size()); ++i) {
      if (i < schema_.returns.size() && !schema_.returns[i].empty()) {
        outputs.push_back(written(schema_.returns[i]));
        outputs.back().writes.clear();
      } else if (next < returned) {
        outputs.push_back(result(args, i, next, values[next]));
        ++next;
      } else {
        throw Uncovered(text("the reference gives {} values, and the op more", returned));
      }
    }
    if (next < returned)
      throw Uncovered(text("the reference gives {} values, and the op {}", returned, next));
    for (const Parameter& parameter : schema_.parameters) {
      if (parameter.written && spec_.tensor(parameter.name) != nullptr && args.has(parameter.name) &&
          std::ranges::count(schema_.returns, parameter.name) == 0)
        outputs.push_back(written(parameter.name));
    }
    return outputs;
  }

  /// See Stepwise::means_float64. Few references name float64, so one that did not is never probed again.
  [[nodiscard]] std::vector<bool> means_float64(const Args& args) const {
    std::vector<bool> requests;
    if (never_names_float64_) return requests;
    const Widen watch = [&](const std::function<void()>& work) { requests = float64_requests(work); };
    Stack values = narrow_arguments(args);
    try {
      if (op_ != nullptr) values = call_op(values, watch);
      if (op_ == nullptr) watch([&] { script_(std::move(values), sizes_of_call(spec_, args)); });
    } catch (const Uncovered&) {
      return requests;
    }
    never_names_float64_ = std::ranges::count(requests, true) == 0;
    return requests;
  }

  /// Implements Subject::composition.
  void compose(const Args& args, Stack& values, bool widens) const {
    const Widen run = [&](const std::function<void()>& work) {
      if (!widens) return with_portable_products(work);
      compose_in_float64(work);
    };
    if (op_ != nullptr) {
      values = call_op(values, run);
    } else {
      run([&] { values = script_(std::move(values), sizes_of_call(spec_, args)); });
    }
    if (!written_.empty()) values = in_order_of_outputs(args, values);
  }

 private:
  using Widen = std::function<void(const std::function<void()>& work)>;

  /// Reorders `values`, which holds the returned results and then those of `written_`, as operator() orders
  /// them.
  [[nodiscard]] Stack in_order_of_outputs(const Args& args, const Stack& values) const {
    const auto fresh_end = values.end() - std::ssize(written_);
    const auto written = [&](const std::string& name) {
      const auto found = std::ranges::find(written_, name);
      return found == written_.end() ? c10::IValue() : fresh_end[found - written_.begin()];
    };
    Stack ordered(values.begin(), fresh_end);
    for (std::size_t i = 0; i < schema_.returns.size() && i <= ordered.size(); ++i) {
      if (!schema_.returns[i].empty()) ordered.insert(ordered.begin() + i, written(schema_.returns[i]));
    }
    for (const Parameter& parameter : schema_.parameters) {
      if (parameter.written && spec_.tensor(parameter.name) != nullptr && args.has(parameter.name) &&
          std::ranges::count(schema_.returns, parameter.name) == 0)
        ordered.push_back(written(parameter.name));
    }
    return ordered;
  }

  /// Matches the reference op's parameters to the kernel's, by name and then by position. Output buffers are
  /// left out unless the reference op writes arguments too.
  void pair_with_op() {
    op_ = find_operator(spec_.reference_op);
    if (op_ == nullptr)
      throw InputError(
          text("{}: reference: {}", spec_.path, unknown_name("op", spec_.reference_op, operator_names())));
    std::vector<const Parameter*> spare;
    for (const Parameter& mine : schema_.parameters) {
      const SpecTensor* tensor = spec_.tensor(mine.name);
      const bool is_buffer =
          tensor != nullptr && (tensor->role == Role::output || tensor->role == Role::scratch);
      const bool takes_buffers = std::ranges::any_of(op_->schema.parameters, &Parameter::written);
      if (op_->schema.find(mine.name) == nullptr && (!is_buffer || takes_buffers)) spare.push_back(&mine);
    }
    for (const Parameter& theirs : op_->schema.parameters) {
      const Parameter* mine = schema_.find(theirs.name);
      const auto next = std::ranges::find(spare, theirs.kind, &Parameter::kind);
      if (mine == nullptr && next != spare.end()) {
        mine = *next;
        spare.erase(next);
      }
      if (mine == nullptr && !theirs.default_value)
        throw InputError(text("{}: reference: {} has no argument for '{}' ({}) of {}", spec_.path,
                              schema_.name, theirs.name, theirs.type, op_->schema.name));
      sources_.push_back(mine);
    }
  }

  /// Calls the reference op. Any values that it returns beyond the kernel's are the new values of the written
  /// arguments, and it writes the remaining ones in place. `widen`, if set, runs the call in float64.
  [[nodiscard]] Stack call_op(const Stack& mine, const Widen& widen) const {
    const c10::OperatorHandle handle = operator_handle(op_->schema.name);
    Stack stack;
    for (const Parameter* source : sources_) {
      const std::size_t i = stack.size();
      stack.push_back(source != nullptr ? mine[source - schema_.parameters.data()]
                                        : *handle.schema().arguments()[i].default_value());
    }
    // The calls within a Python op are widened. Compiled code may depend on the dtypes that it asks for.
    if (op_->is_python && widen) {
      widen([&] { handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack); });
    } else if (op_->is_aten && widen) {
      widen([&] { handle.callBoxed(stack); });
    } else {
      handle.callBoxed(stack);
    }
    Stack values;
    for (const c10::IValue& value : stack) flatten(value, values);
    const std::size_t returns =
        schema_.returns_list && written_.empty() ? values.size() : std::ranges::count(schema_.returns, "");
    if (values.size() < returns || (values.size() > returns + written_.size() && !op_->is_aten))
      throw Uncovered(
          text("the reference gives {} values, and the op {}", values.size(), returns + written_.size()));
    values.resize(std::min(values.size(), returns + written_.size()));
    for (std::size_t i = values.size() - returns; i < written_.size(); ++i)
      values.push_back(mine[schema_.find(written_[i]) - schema_.parameters.data()]);
    return values;
  }

  [[nodiscard]] Stack arguments(const Args& args) const {
    Stack stack;
    for (const Parameter& parameter : schema_.parameters)
      stack.push_back(wide_value(parameter, *args.find(parameter.name)));
    return stack;
  }

  /// The arguments in the dtypes in which the kernel gets them.
  [[nodiscard]] Stack narrow_arguments(const Args& args) const {
    Stack stack = arguments(args);
    for (std::size_t i = 0; i < stack.size(); ++i) {
      if (const Array* input = args.items[i].value.as<Array>())
        stack[i] = stack[i].toTensor().to(scalar_type(input->dtype));
    }
    return stack;
  }

  [[nodiscard]] Stack evaluate(const Args& args, const StepOptions& treatment) const {
    // Limit memory, because small inputs may need huge intermediates, as a long attention does.
    int64_t elements = 1 << 19;
    args.for_each_tensor(
        [&](const std::string&, const Array& input) { elements = std::max(elements, input.numel()); });
    const auto restore = c10::make_scope_exit([] { limit_allocations(2 * memory_limit()); });
    if (!may_be_expensive)
      limit_allocations(std::min<int64_t>(elements * sizeof(double) * 16, 2 * memory_limit()));
    Stack values = arguments(args);
    const Widen widen = [&](const std::function<void()>& work) {
      composition_ = compose_in_float64(work, args, values, treatment);
    };
    if (op_ != nullptr && !op_->is_python && !op_->is_aten) {
      composition_ = opaque_composition(args);
      values = call_op(values, nullptr);
      perturb_tiny_results(values);
      return values;
    }
    if (op_ != nullptr) return call_op(values, widen);
    widen([&] { values = script_(std::move(values), sizes_of_call(spec_, args)); });
    return values;
  }

  /// The dtype under test, which is that of the first tensor for which the spec fixes none.
  [[nodiscard]] DType tested_dtype_of(const Args& args) const {
    for (const SpecArgument& arg : spec_.args) {
      if (arg.tensor && !arg.tensor->dtype && args.has(arg.name)) return args.tensor(arg.name).dtype;
    }
    return spec_.dtypes[0];
  }

  /// The dtype of this result when the reference op is called in the kernel's own dtypes.
  [[nodiscard]] std::optional<DType> own_dtype(const Args& args, std::size_t index) const {
    if (op_ == nullptr) return std::nullopt;
    const auto [known, is_new] = own_dtypes_.try_emplace(tested_dtype_of(args));
    std::vector<std::optional<DType>>& dtypes = known->second;
    if (is_new) {
      const Stack stack = narrow_arguments(args);
      try {
        for (const c10::IValue& value : call_op(stack, with_portable_products))
          dtypes.push_back(value.isTensor() && value.toTensor().defined()
                               ? dtype_of(value.toTensor().scalar_type())
                               : std::nullopt);
      } catch (const std::exception& error) {
        // The reference works only in float64. Taking the message clears Python's error.
        message_of(error);
      }
    }
    return index < dtypes.size() && dtypes[index] && is_floating(*dtypes[index]) ? dtypes[index]
                                                                                 : std::nullopt;
  }

  [[nodiscard]] Output typed(Array value, DType dtype, const ResultRule& rule) const {
    Output output{.value = std::move(value), .exact = rule.exact};
    excuse_nonfinite(composition_, output);
    if (rule.packed || is_encoded(dtype)) {
      encode_result(output, dtype, rule);
    } else if (is_quantised(rule, dtype)) {
      quantise(output, dtype);
    } else if (is_whole(dtype) != is_whole(output.value.dtype) || is_whole(dtype)) {
      output.value = cast(output.value, dtype);
    } else if (is_complex(dtype) == is_complex(output.value.dtype)) {
      output.value.dtype = dtype;
    }
    return output;
  }

  [[nodiscard]] Output result(const Args& args, std::size_t index, std::size_t place,
                              const c10::IValue& value) const {
    if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return {.absent = true};
    Array array = array_of(value);
    const ResultRule& rule = rule_of({}, index);
    const bool is_open = !rule.dtype && value.isTensor() && facts(array.dtype).precision == 53;
    if (!is_open) return typed(array, rule.dtype.value_or(array.dtype), rule);
    const DType tested = tested_dtype_of(args);
    const std::optional<DType> own = own_dtype(args, place);
    const bool follows = !is_whole(tested) && facts(tested).bytes > 1;
    DType dtype = follows ? tested : own.value_or(DType::float32);
    if (is_complex(dtype) != is_complex(array.dtype)) {
      const bool is_wide = facts(dtype).precision == 53;
      dtype = is_complex(dtype) ? (is_wide ? DType::float64 : DType::float32)
                                : (is_wide ? DType::complex128 : DType::complex64);
    }
    Output output = typed(std::move(array), dtype, rule);
    output.other_dtype = own.value_or(dtype);
    return output;
  }

  /// `value` is None for an argument that the reference does not write.
  [[nodiscard]] Output argument(const Args& args, const std::string& name, const c10::IValue& value) const {
    const SpecTensor* rule = spec_.tensor(name);
    if (rule == nullptr || rule->role == Role::scratch) return {.absent = true, .writes = name};
    const Array& before = args.tensor(name);
    Array after = value.isNone() ? before : array_of(value);
    const Array given = after;
    Output output = typed(std::move(after), before.dtype, *rule);
    if (output.value.sizes != before.sizes)
      throw Uncovered(text("the reference gives '{}' other sizes than it has", name));
    const Array& held = rule->packed ? output.value : given;
    output.writes = name;
    if (rule->role != Role::partly_written && rule->role != Role::input) return output;
    for (int64_t i = 0; i < before.numel() && !is_complex(before.dtype); ++i) {
      if (held.at(i) == before.at(i)) output.allow(i, Leeway::kept);
    }
    return output;
  }

  Spec spec_;
  const Schema& schema_;
  std::vector<std::string> written_;
  Script script_;
  const Operator* op_ = nullptr;
  /// The kernel's parameter for each parameter of `op_`, or null for its default.
  std::vector<const Parameter*> sources_;
  mutable Composition composition_;
  mutable bool never_names_float64_ = false;
  mutable std::map<DType, std::vector<std::optional<DType>>> own_dtypes_;
};

Choice unordered_results(const std::shared_ptr<const Reference>& reference) {
  return {.reason = "an unordered result may come in any order",
          .settle = [=](const Args&, const std::vector<Array>& got, Outputs& want) {
            std::vector<std::size_t> unordered;
            for (std::size_t i = 0; i < want.size(); ++i) {
              if (!want[i].absent && reference->rule_of(want[i], i).unordered) unordered.push_back(i);
            }
            settle_unordered(unordered, got, want);
          }};
}

LayoutRule layout_of(const Spec& spec) {
  if (!spec.layout &&
      std::ranges::none_of(spec.returns, [](const SpecReturn& each) { return bool(each.layout); }))
    return nullptr;
  return [returns = spec.returns, rest = spec.layout](const LayoutQuestion& question) {
    const bool has_own = question.output < returns.size() && returns[question.output].layout;
    const LayoutRule& rule = has_own ? returns[question.output].layout : rest;
    return rule ? rule(question) : Layout{.open = "the spec gives this output no layout"};
  };
}

}  // namespace

void allow_expensive_reference(bool allowed) { may_be_expensive = allowed; }

void require_usable_reference(const Case& call, const Inputs& inputs, const Outputs& outputs,
                              const std::string& failure) {
  if (call.sample != "layout/usual/contiguous") return;
  std::vector<std::string> shapes;
  inputs.specs.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    shapes.push_back(text("{} {}", name, bracketed(tensor.sizes)));
  });
  if (!failure.empty())
    throw InputError(text("{}: at the usual sizes ({}), {}. Say which sizes are valid", call.spec,
                          join(shapes, ", "), failure));
  const auto is_untouched = [&](const Output& output) {
    if (output.writes.empty() || output.absent) return output.absent;
    const Array& before = inputs.values.tensor(output.writes);
    return before.numel() > 0 && output.value.real == before.real && output.value.whole == before.whole;
  };
  if (std::ranges::all_of(outputs, is_untouched))
    throw InputError(text("{}: the reference returns nothing and changes no argument", call.spec));
}

Subject spec_subject(const Operator& op, const std::string& path) {
  const auto spec = std::make_shared<const Spec>(read_spec(path, op.schema));
  Subject subject{.op = &op, .info = {.name = op.schema.name}, .reference = ReferenceKind::spec};
  OpInfo& info = subject.info;
  if (const OpInfo* record = find_op(spec->reference_op); record != nullptr && record->reference) {
    const Subject model = record_subject(op, spec->reference_op);
    info = model.info;
    subject.likeness = model.likeness;
  } else {
    const auto reference = std::make_shared<const Reference>(*spec, op.schema);
    info.reference = Stepwise{
        .evaluate = [reference](const Args& args, const StepOptions& how) { return (*reference)(args, how); },
        .composition = [reference] { return reference->composition(); },
        .means_float64 = [reference](const Args& args) { return reference->means_float64(args); },
        .packing =
            [reference](const Output& output, std::size_t i) {
              const std::optional<PackedRule>& packed = reference->rule_of(output, i).packed;
              return packed ? std::optional(packed->packing) : std::nullopt;
            }};
    subject.composition = [reference](const Args& args, Stack& values, bool widens) {
      reference->compose(args, values, widens);
    };
    subject.guesses_terms = !spec->reduces;
    info.accuracy = {.reduces =
                         [reference](const Args& args) {
                           return reference->composition().sums ? longest_dimension(args) : 1;
                         },
                     .matrix_product = true};
    if (spec->reduces && whole_at(*spec->reduces, {}) == 1) {
      info.accuracy = {};
    } else if (spec->reduces) {
      info.accuracy.reduces = [spec](const Args& args) {
        return whole_at(*spec->reduces, sizes_of_call(*spec, args)).value_or(longest_dimension(args));
      };
    }
    info.accuracy.rounds_intermediate = spec->rounds_intermediate;
    info.accuracy.tolerances = {rounding_boundaries(
        info.reference, info.accuracy,
        [reference](const Output& output, std::size_t i) { return reference->rule_of(output, i); })};
    const auto is_unordered = [](const SpecArgument& arg) { return arg.tensor && arg.tensor->unordered; };
    if (std::ranges::any_of(spec->returns, &SpecReturn::unordered) ||
        std::ranges::any_of(spec->args, is_unordered))
      info.accuracy.choice = unordered_results(reference);
  }
  subject.accepts = spec->accepts;
  // A layout restriction on every tensor argument applies to the incoming gradients too.
  Layouts widest = Layouts::aligned;
  for (const SpecArgument& arg : spec->args)
    widest = arg.tensor ? std::min(widest, arg.tensor->layouts) : widest;
  subject.accepts.layouts = std::max(subject.accepts.layouts, widest);
  subject.settings = spec->settings;
  subject.trainable = spec->trainable;
  info.dtypes = spec->dtypes;
  info.samples = [spec](Sampler& s) { spec_samples(*spec, s); };
  info.layout = layout_of(*spec);
  if (!spec->nondeterministic.empty()) info.nondeterministic = spec->nondeterministic;
  if (!spec->gradient) info.derivative.unchecked = "the spec says not to check it";
  return subject;
}

}  // namespace crossref::harness
