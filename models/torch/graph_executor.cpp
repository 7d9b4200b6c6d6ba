#include "models/torch/graph_executor.h"

#include <ATen/core/Tensor.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <set>

#include "base/float_mode.h"
#include "base/hash.h"
#include "base/input_error.h"
#include "harness/cases/find_subject.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/convert.h"
#include "harness/torch/executor.h"
#include "harness/torch/float64_call.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"
#include "models/choices.h"
#include "models/writes.h"
#include "opinfo/case/strides.h"
#include "opinfo/graph/rewrite.h"

namespace crossref::models {

using namespace harness;

namespace {

using torch::jit::Stack;

bool holds_tensor(const c10::IValue& value) { return value.isTensor() && value.toTensor().defined(); }
bool holds_floats(const c10::IValue& value) {
  return holds_tensor(value) && value.toTensor().is_floating_point() && value.toTensor().element_size() > 1;
}
int64_t finite_elements(const at::Tensor& tensor) {
  return tensor.isfinite().count_nonzero().item<int64_t>();
}

/// Whether the op's own meta kernel gives a result with these strides.
bool meta_gives(const Operator& op, const Stack& args, const Shape& sizes, const Shape& strides) {
  if (op.meta != MetaKernel::own || op.is_aten) return false;
  return std::ranges::any_of(
      run_on_meta(op, describe_call(op.schema, args), "cpu").outputs, [&](const ObservedTensor& seen) {
        return seen.value.sizes == sizes && same_strides(sizes, seen.value.strides, strides);
      });
}

}  // namespace

class GraphExecutor::State {
 public:
  State(const Graph& graph, Options options, Activity& activity)
      : graph_(graph),
        options_(std::move(options)),
        activity_(activity),
        device_(options_.backend != nullptr ? as_torch(*options_.backend).device() : c10::kCPU),
        values_(graph.values.size()),
        dying_(graph.last_uses()) {
    for (const Graph::Input& input : graph.inputs) {
      unmade_[input.value] = &input;
      inputs_.insert(input.value);
    }
    limit_allocations(2 * memory_limit());
  }

  void run_until(std::size_t end, const Ways& ways) {
    while (next_ < end && !trace.stopped) {
      activity_.position = next_;
      std::size_t after = next_ + 1;
      try {
        after = step(end, ways);
      } catch (const InputError&) {
        throw;
      } catch (const std::exception& error) {
        trace.faults.push_back({next_, Check::error, "it raises: " + message_of(error)});
        trace.stopped = true;
      }
      activity_.enter(Phase::reference);
      for (; next_ < after; ++next_) {
        release_weights(graph_.nodes[next_], ways[next_]);
        for (const std::size_t value : dying_[next_]) values_[value] = {};
      }
    }
  }

  Inputs next_call() {
    const Node& node = graph_.nodes[next_];
    if (reads_wide(node)) throw Declined("an input has overflowed");
    return describe_call(find_operator(node.op)->schema, arguments(node));
  }

  Graph region(std::size_t end) {
    Region region = cut(graph_, next_, end);
    for (std::size_t i = 0; i < region.inputs.size(); ++i) {
      const c10::IValue& value = find_(region.inputs[i]);
      Graph::Input& input = region.graph.inputs[i];
      if (!holds_tensor(value)) throw Declined("the region reads a number that the data decides");
      input.data = as_data(value.toTensor());
      region.graph.values[input.value].type =
          TensorType{input.data->dtype, constants(input.data->sizes), constants(input.data->strides)};
    }
    return std::move(region.graph);
  }

  Array output(std::size_t index) {
    const std::size_t value = graph_.outputs[index].value;
    if (!holds_tensor(find_(value))) return {.sizes = {0}};
    Array array = as_array(find_(value).toTensor());
    if (options_.sketches) trace.sketches[value] = Sketch::of(array);
    return array;
  }

  Trace trace;

 private:
  /// Returns the index of the first node that it has not run.
  std::size_t step(std::size_t end, const Ways& ways) {
    const Node& node = graph_.nodes[next_];
    if (ways[next_] != Way::candidate || reads_wide(node)) {
      run_originals(node, ways[next_] == Way::baseline ? Way::baseline : Way::ideal);
      return next_ + 1;
    }
    std::size_t after = next_ + 1;
    const auto joins = [&](std::size_t index) {
      return ways[index] == Way::candidate && on_backend(graph_.nodes[index]) &&
             !reads_wide(graph_.nodes[index]);
    };
    if (joins(next_) && options_.backend->compiles() && !options_.isolates) {
      while (after < end && joins(after)) ++after;
    }
    if (after > next_ + 1 && run_together(after)) return after;
    run_candidate(node);
    return next_ + 1;
  }

  /// A weight that is used again, as a tied embedding is, is made again rather than kept meanwhile. A kernel
  /// under test may write what it should not, so the weights that it has seen are kept.
  void release_weights(const Node& node, Way way) {
    if (pristine_.empty()) return;
    for (const std::size_t value : node.uses()) {
      auto weight = pristine_.extract(value);
      if (!weight || way != Way::ideal || !only_reads(node)) continue;
      const auto is_alias = [&](std::size_t made) {
        return holds_tensor(values_[made]) && values_[made].toTensor().is_alias_of(values_[value].toTensor());
      };
      if (std::ranges::any_of(node.makes(), is_alias)) continue;
      values_[value] = {};
      unmade_.insert(std::move(weight));
    }
  }

  static bool only_reads(const Node& node) {
    if (!node.replaces.empty()) return std::ranges::all_of(node.replaces, only_reads);
    const Operator& op = *find_operator(node.op);
    return op.is_aten && std::ranges::none_of(op.schema.parameters, &Parameter::written);
  }

  [[nodiscard]] bool on_backend(const Node& node) const {
    return options_.backend != nullptr && options_.backend->runs(node.op);
  }

  [[nodiscard]] bool reads_wide(const Node& node) const {
    return !wide_.empty() &&
           std::ranges::any_of(node.uses(), [&](std::size_t value) { return wide_.contains(value); });
  }

  Stack arguments(const Node& node) {
    return evaluate_arguments(node, find_operator(node.op)->schema, device_, find_);
  }

  /// Calls a kernel under test, and keeps what the backend and the guard zones saw.
  /// `guarded` are values that it reads, and that it must leave alone if they are the model's read-only
  /// inputs.
  void watch(const Program& program, Stack& stack, const std::vector<std::size_t>& guarded) {
    const std::map<std::size_t, uint64_t> digests = digests_of(guarded);
    Findings findings;
    const auto keep = c10::make_scope_exit([&] {
      for (const Failure& failure : findings.failures)
        trace.faults.push_back({next_, failure.check, failure.message});
      for (const Damage& damage : take_damage())
        trace.faults.push_back({next_, Check::memory, text("it wrote {} of a tensor", damage.where)});
    });
    const FloatModeGuard float_mode;
    activity_.enter(Phase::kernel);
    program(stack, findings);
    activity_.enter(Phase::reference);
    for (const auto& [value, digest] : digests_of(guarded)) {
      if (digest != digests.at(value))
        findings.fail(Check::mutation,
                      text("it changes {}, which the model only reads", graph_.values[value].name));
    }
  }

  std::map<std::size_t, uint64_t> digests_of(const std::vector<std::size_t>& values) {
    if (!values.empty() && !read_only_) read_only_ = read_only_values(graph_);
    std::map<std::size_t, uint64_t> digests;
    for (const std::size_t value : values) {
      if (!read_only_->contains(value) || !holds_tensor(values_[value])) continue;
      const at::Tensor dense = values_[value].toTensor().cpu().contiguous();
      digests[value] = hash_bytes({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
    }
    return digests;
  }

  /// False if the backend declines.
  bool run_together(std::size_t end) {
    const Region region = cut(graph_, next_, end);
    Stack stack;
    for (const std::size_t value : region.inputs) stack.push_back(find_(value));
    try {
      watch(as_torch(*options_.backend).prepare(region.graph), stack, region.inputs);
    } catch (const Declined&) {
      return false;
    }
    for (std::size_t i = 0; i < region.outputs.size(); ++i) values_[region.outputs[i]] = stack.at(i);
    trace.on_backend += static_cast<int64_t>(end - next_);
    for (std::size_t index = next_; index < end; ++index)
      finish(index, graph_.nodes[index], Way::candidate, {});
    return true;
  }

  void run_candidate(const Node& node) {
    const Stack args = arguments(node);
    Stack stack = args;
    const bool is_backends = on_backend(node);
    try {
      Program& program = programs_[node.op];
      if (!program && is_backends)
        program = as_torch(*options_.backend).prepare(Graph::single(find_operator(node.op)->schema));
      if (!program) program = [op = operator_handle(node.op)](Stack& own, Findings&) { op.callBoxed(own); };
      const bool is_under_test =
          !node.op.starts_with("aten::") || (is_backends && options_.backend->compiles());
      watch(program, stack, is_under_test ? node.uses() : std::vector<std::size_t>());
    } catch (const std::exception& error) {
      const std::string message = message_of(error);
      const bool refused = std::ranges::any_of(
          options_.refuses, [&](const Regex& refusal) { return refusal.found_in(message); });
      const bool declined = dynamic_cast<const Declined*>(&error) != nullptr ||
                            (is_backends && dynamic_cast<const TooLarge*>(&error) != nullptr);
      if (!refused && !declined) throw;
      ++trace.declined[text("{}: {}", node.op, first_line(message))];
      return run_originals(node, Way::baseline);
    }
    trace.on_backend += is_backends ? 1 : 0;
    store_results(node, std::move(stack), find_);
    finish(next_, node, Way::candidate, args);
  }

  void run_originals(const Node& node, Way way) {
    if (node.replaces.empty() && (way == Way::ideal || !run_eager(node))) run_ideal(node);
    for (const Node& original : node.replaces) run_originals(original, way);
  }

  /// False if the node must be ideal. It has then changed nothing.
  bool run_eager(const Node& node) {
    const Subject& subject = find_subject(node.op, node.like);
    if (reads_wide(node) || (!subject.op->is_aten && subject.info.reference)) return false;
    const Stack args = arguments(node);
    // What an op writes in place must be at hand again, if it overflows.
    std::vector<std::pair<at::Tensor, at::Tensor>> saved;
    for (std::size_t i = 0; i < args.size(); ++i) {
      if (subject.op->schema.parameters[i].written && holds_floats(args[i]) && !changes_view(node))
        saved.emplace_back(args[i].toTensor(), args[i].toTensor().clone());
    }
    try {
      Stack stack = args;
      operator_handle(node.op).callBoxed(stack);
      store_results(node, std::move(stack), find_);
      const auto is_finite = [&](std::size_t value) {
        return !holds_floats(values_[value]) || is_view_of(values_[value], node, args) ||
               finite_elements(values_[value].toTensor()) == values_[value].toTensor().numel();
      };
      if (std::ranges::all_of(node.makes(), is_finite)) {
        finish(next_, node, Way::baseline, args);
        return true;
      }
    } catch (const std::exception& error) {
      ++trace.declined[text("{}: {}", node.op, first_line(message_of(error)))];
    }
    for (const auto& [tensor, before] : saved) tensor.copy_(before);
    return false;
  }

  static bool changes_view(const Node& node) {
    return operator_handle(node.op).hasTag(at::Tag::inplace_view);
  }

  /// Whether the result only looks at an argument's elements, which the op has not written.
  static bool is_view_of(const c10::IValue& result, const Node& node, const Stack& args) {
    const std::vector<Parameter>& parameters = find_operator(node.op)->schema.parameters;
    for (std::size_t i = 0; i < args.size(); ++i) {
      if (holds_tensor(args[i]) && result.toTensor().is_alias_of(args[i].toTensor()))
        return !parameters[i].written;
    }
    return false;
  }

  /// A view must stay one, or a later write would not reach its base.
  [[nodiscard]] bool only_rearranges(const Node& node, const Operator& op) const {
    const auto dtype = [&](const std::vector<std::size_t>& values) {
      return values.empty() || !graph_.values[values[0]].type
                 ? std::nullopt
                 : std::optional(graph_.values[values[0]].type->dtype);
    };
    const bool views = !op.schema.parameters.empty() && op.schema.parameters[0].may_alias &&
                       !op.schema.parameters[0].written;
    const bool converts =
        node.op.starts_with("aten::to.") && (dtype(node.uses()) != dtype(node.makes()) || reads_wide(node));
    return changes_view(node) || (op.is_aten && views && !converts);
  }

  void run_ideal(const Node& node) {
    const Subject& subject = find_subject(node.op, node.like);
    const Stack args = arguments(node);
    Stack stack = args;
    Stack unrounded;
    const bool was_wide = reads_wide(node);
    if (only_rearranges(node, *subject.op)) {
      operator_handle(node.op).callBoxed(stack);
    } else {
      call_in_float64(subject, stack, unrounded);
    }
    store_results(node, std::move(stack), find_);
    for (const std::size_t value : node.makes()) {
      if (!holds_tensor(values_[value]) || !graph_.values[value].type) continue;
      const at::Tensor result = values_[value].toTensor();
      const at::Tensor exact = !unrounded.empty() && holds_tensor(unrounded[0]) && value == node.makes()[0]
                                   ? unrounded[0].toTensor()
                                   : result;
      const c10::ScalarType type = result.is_floating_point() || result.is_complex()
                                       ? scalar_type(graph_.values[value].type->dtype)
                                       : result.scalar_type();
      values_[value] = result.to(device_, type);
      if (exact.scalar_type() == type || !holds_floats(values_[value]) ||
          finite_elements(values_[value].toTensor()) == finite_elements(exact))
        continue;
      values_[value] = exact.to(device_);
      wide_.insert(value);
      if (!was_wide && std::ranges::count(trace.overflows, next_) == 0) trace.overflows.push_back(next_);
    }
    finish(next_, node, Way::ideal, args);
  }

  /// Checks each result against the dtype, sizes and strides that the model expects, or converts it to them.
  /// `args` is empty for a node of a region.
  void finish(std::size_t index, const Node& node, Way way, const Stack& args) {
    const bool from_floats = std::ranges::any_of(node.uses(), [&](std::size_t value) {
      return graph_.values[value].type && !is_whole(graph_.values[value].type->dtype);
    });
    for (const std::size_t value : node.makes()) {
      const std::optional<TensorType>& type = graph_.values[value].type;
      if (!holds_tensor(values_[value]) || !type) continue;
      const bool is_view = is_view_of(values_[value], node, args);
      at::Tensor tensor = values_[value].toTensor();
      // An op on integers gives its floating result in the default dtype, which no cast of the graph reaches.
      if (graph_.is_cast && !from_floats && way != Way::ideal && tensor.is_floating_point())
        tensor = tensor.to(scalar_type(type->dtype));
      const std::optional<Shape> strides = type->strides ? known(*type->strides) : std::nullopt;
      if (strides && (way != Way::candidate || node.own_layout)) tensor = with_strides(tensor, *strides);
      if (way == Way::candidate && trace.broken_promise.empty())
        check_expected_output(index, tensor, *type, strides, args);
      if (options_.choose && !is_view && is_choice(node, tensor)) {
        if (const Array* other = options_.choose(value, as_array(tensor), trace))
          tensor.copy_(from_array(*other));
      }
      const bool is_fresh = std::ranges::none_of(args, [&](const c10::IValue& arg) {
        return holds_tensor(arg) && tensor.is_alias_of(arg.toTensor());
      });
      values_[value] =
          options_.isolates && is_fresh ? with_strides(tensor.clone(), tensor.strides().vec()) : tensor;
      if (options_.sketches && !is_view && holds_floats(tensor) && node.op.find("empty") == std::string::npos)
        trace.sketches[value] = Sketch::of(as_array(tensor));
    }
  }

  /// The inputs are the same in every run, so what is made of them alone must be too. No rounding makes a
  /// NaN.
  [[nodiscard]] bool is_choice(const Node& node, const at::Tensor& result) const {
    const auto is_computed_float = [&](std::size_t value) {
      return graph_.values[value].type && !is_whole(graph_.values[value].type->dtype) &&
             !inputs_.contains(value);
    };
    return c10::isIntegralType(result.scalar_type(), /*includeBool=*/true) &&
           result.numel() <= Choices::most_elements && !node.op.starts_with("aten::is") &&
           std::ranges::any_of(node.uses(), is_computed_float);
  }

  void check_expected_output(std::size_t index, const at::Tensor& tensor, const TensorType& type,
                             const std::optional<Shape>& strides, const Stack& args) {
    const Node& node = graph_.nodes[index];
    const Shape sizes = tensor.sizes().vec();
    const auto broken = [&](Check check, const std::string& real, const std::string& promised,
                            bool declared = false) {
      trace.broken_promise.push_back(
          {index, check, text("its result has {}, but the model promises {}", real, promised), declared});
    };
    if (const Shape promised = known(type.sizes).value_or(sizes);
        promised != sizes || sizes.size() != type.sizes.size()) {
      broken(Check::shape, "sizes " + bracketed(sizes), bracketed(promised));
    } else if (!graph_.is_cast && tensor.scalar_type() != scalar_type(type.dtype)) {
      broken(Check::dtype, c10::toString(tensor.scalar_type()), c10::toString(scalar_type(type.dtype)));
    } else if (strides && !same_strides(sizes, tensor.strides().vec(), *strides)) {
      const bool declared = !node.replaces.empty() && !args.empty() &&
                            meta_gives(*find_operator(node.op), args, sizes, tensor.strides().vec());
      broken(Check::stride,
             text("sizes {} with strides {}", bracketed(sizes), bracketed(tensor.strides().vec())),
             bracketed(*strides), declared);
    }
  }

  const Graph& graph_;
  Options options_;
  Activity& activity_;
  c10::Device device_;
  Stack values_;
  std::vector<std::vector<std::size_t>> dying_;
  std::map<std::size_t, const Graph::Input*> unmade_;
  std::map<std::size_t, const Graph::Input*>
      pristine_;  ///< Large weights that no node has used since they were made.
  std::set<std::size_t> inputs_;
  std::set<std::size_t> wide_;
  std::optional<std::set<std::size_t>> read_only_;
  std::map<std::string, Program> programs_;
  std::size_t next_ = 0;
  FindValue find_ = [this](std::size_t value) -> c10::IValue& {
    constexpr int64_t large = 1 << 16;
    if (auto input = unmade_.extract(value)) {
      values_[value] = make_input(graph_.values[value], *input.mapped()).to(device_);
      // Some ops write a vector, such as a running mean, though their schemas do not say so.
      const at::Tensor& made = values_[value].toTensor();
      if (input.mapped()->is_weight && made.dim() > 1 && made.numel() >= large)
        pristine_.insert(std::move(input));
    }
    return values_[value];
  };
};

GraphExecutor::GraphExecutor(const Graph& graph, Options options, Activity& activity)
    : state_(std::make_unique<State>(graph, std::move(options), activity)) {}
GraphExecutor::~GraphExecutor() = default;

void GraphExecutor::run_until(std::size_t end, const Ways& ways) { state_->run_until(end, ways); }
Inputs GraphExecutor::next_call() { return state_->next_call(); }
Graph GraphExecutor::region(std::size_t end) { return state_->region(end); }
Array GraphExecutor::output(std::size_t index) { return state_->output(index); }
Trace& GraphExecutor::trace() { return state_->trace; }

}  // namespace crossref::models
