#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>

#include "harness/accuracy.h"
#include "harness/execution.h"
#include "harness/gradient/autograd.h"
#include "harness/gradient/gradients.h"
#include "harness/guarded_memory.h"
#include "harness/intercept.h"
#include "harness/model/live.h"
#include "harness/spec/composition.h"
#include "harness/torch_types.h"

namespace crossref {
namespace {

using torch::jit::Stack;

std::string their_name(const Likeness& likeness, const std::string& leaf) {
  const std::size_t bracket = std::min(leaf.find('['), leaf.size());
  for (const auto& [theirs, mine] : likeness.pairs()) {
    if (mine == leaf.substr(0, bracket)) return theirs + leaf.substr(bracket);
  }
  throw Uncovered(text("its model has no '{}'", leaf));
}

/// A None may stand for a number that depends on the dtype, as an `eps` does.
void spell_out_numbers(const Schema& schema, Args& args) {
  const OpInfo* record = find_op(schema.name);
  if (record == nullptr) return;
  for (const Implied& rule : record->spelt_out) {
    const Parameter* parameter = schema.find(rule.name);
    if (parameter == nullptr || parameter->kind != Parameter::Kind::real || parameter->list ||
        !args.find(rule.name)->is_none())
      continue;
    Arguments specs;
    for (const auto& [name, value] : args.items) {
      specs.set(name, map_tensors<TensorSpec>(name, value, [](const std::string&, const Array& array) {
                  return TensorSpec{.dtype = array.dtype, .sizes = array.sizes};
                }));
    }
    if (const Value value = rule.value(specs); value.as<double>() != nullptr)
      args.set(rule.name, *value.as<double>());
  }
}

/// What the registry knows to cancel within an op, or to be flushed in single precision.
Outputs cancelling_terms(const Schema& schema, const Stack& args) {
  const OpInfo* record = find_op(schema.name);
  if (record == nullptr || !record->reference || record->accuracy.exact || record->is_view) return {};
  try {
    Args narrow = describe_call(schema, args).values;
    narrow.for_each_tensor([](const std::string&, Array& array) {
      if (!is_whole(array.dtype)) array.dtype = is_complex(array.dtype) ? DType::complex64 : DType::float32;
    });
    return record->reference(narrow);
  } catch (const std::runtime_error&) {
    return {};
  }
}

/// An element that `dtype` holds already stays, since an op that only selects has not rounded it, and
/// formulas find a maximum's place by comparing with it. With `whole_steps`, every element moves to a
/// neighbour, as that of an approximated function may.
void round_noisily(const at::Tensor& result, const std::vector<double>& cancels, const Random& random,
                   double step, DType dtype, bool whole_steps) {
  const int64_t parts = result.is_complex() ? 2 : 1;
  if (result.scalar_type() != (parts == 2 ? c10::kComplexDouble : c10::kDouble) || result.numel() == 0 ||
      result._is_zerotensor() || !result.is_non_overlapping_and_dense())
    return;
  auto* elements = static_cast<double*>(result.data_ptr());
  int64_t next = 0;
  for_each_offset(result.sizes().vec(), result.strides().vec(), [&](int64_t at) {
    const double lost = next < std::ssize(cancels) && std::isfinite(cancels[next]) ? cancels[next] : 0;
    for (int64_t part = 0; part < parts; ++part) {
      double& element = elements[at * parts + part];
      if (!std::isfinite(element) || (!whole_steps && lost == 0 && round_to(dtype, element) == element))
        continue;
      const double noise = random.normal(next * parts + part);
      element = round_to(dtype, element + step * (std::abs(element) + lost) *
                                              (whole_steps ? std::copysign(1.5, noise) : noise));
    }
    ++next;
  });
}

}  // namespace

const Array& tensor_named(const Args& args, const std::string& name) {
  const Array* found = nullptr;
  args.for_each_tensor(
      [&](const std::string& own, const Array& array) { found = own == name ? &array : found; });
  if (found == nullptr) no_such_argument(name, "tensor");
  return *found;
}

Args widened(const Schema& schema, Args args) {
  spell_out_numbers(schema, args);
  args.for_each_tensor([](const std::string&, Array& array) { array.dtype = widest(array.dtype); });
  for (const Parameter& parameter : schema.parameters) {
    const auto* word = args.get_if<std::string>(parameter.name);
    if (word != nullptr && parameter.kind == Parameter::Kind::dtype)
      args.set(parameter.name, std::string(name(widest(parse_dtype(*word).value()))));
  }
  return args;
}

Args nudged(const Args& args, const Draw& draw) {
  Args moved = perturbed(args, draw);
  moved.for_each_tensor([&](const std::string& name, Array& input) {
    const Random random(draw.number, name);
    for (std::size_t i = 0; i < input.real.size(); ++i) {
      if (input.real[i] == 0) input.real[i] = draw.step * 0x1p-60 * random.normal(i);
    }
  });
  return moved;
}

std::optional<Gradients> Twin::operator()(const Args& args, const Incoming& incoming) const {
  const auto restore = c10::make_scope_exit([before = c10::get_default_dtype()] {
    c10::set_default_dtype(before);
    // Damage that the twin did is not the next kernel's.
    take_damage();
  });
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(c10::kDouble));
  const std::optional<Likeness>& likeness = subject_.likeness;
  const Schema& schema = likeness ? likeness->model_schema() : subject_.op->schema;
  try {
    const Args wide = widened(schema, likeness ? likeness->model_args(args) : args);
    std::vector<std::string> leaves = leaves_;
    for (std::string& leaf : leaves) leaf = likeness ? their_name(*likeness, leaf) : leaf;
    Stack stack;
    for (const Parameter& parameter : schema.parameters)
      stack.push_back(wide_value(parameter, *wide.find(parameter.name)));
    std::vector<at::Tensor> seeds;
    for (const Args::Value& seed : incoming)
      seeds.push_back(seed.is_none() ? at::Tensor() : from_array(*seed.as<Array>()));
    const Pass pass = differentiate(schema, std::move(stack), leaves, seeds, [&](Stack& values) {
      subject_.composition ? subject_.composition(args, values)
                           : operator_handle(schema.name).callBoxed(values);
    });
    if (std::ranges::count(pass.used, true) == 0) return std::nullopt;
    Gradients gradients{.used = pass.used};
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const Array& leaf = tensor_named(args, leaves_[i]);
      gradients.values.push_back(pass.gradients[i].defined() && !pass.gradients[i]._is_zerotensor()
                                     ? as_array(pass.gradients[i].resolve_conj().resolve_neg())
                                     : Array::zeros(leaf.dtype, leaf.sizes));
      gradients.values.back().dtype = leaf.dtype;
    }
    return gradients;
  } catch (const TooLarge&) {
    throw;
  } catch (const std::exception& error) {
    // Taking the message clears Python's error.
    message_of(error);
    return std::nullopt;
  }
}

std::vector<Gradients> Twin::noisy(const Args& args, const Incoming& incoming, DType dtype, int first,
                                   int count) const {
  Draw draw;
  int calls = 0;
  const Interception interception(Interception::Level::kernels, [&](const c10::OperatorHandle& handle,
                                                                    Stack& stack) {
    const Schema& schema = find_operator(c10::toString(handle.operator_name()))->schema;
    const std::size_t start = stack.size() - schema.parameters.size();
    const auto is_viewed = [](const Parameter& parameter) {
      return parameter.may_alias && !parameter.written;
    };
    if (std::ranges::any_of(schema.parameters, is_viewed) || schema.name.find("empty") != std::string::npos)
      return handle.callBoxed(stack);
    const Outputs known = cancelling_terms(schema, {stack.begin() + start, stack.end()});
    const OpInfo* record = find_op(schema.name);
    const bool approximates =
        record != nullptr && !record->accuracy.exact && handle.hasTag(at::Tag::pointwise);
    handle.callBoxed(stack);
    for (std::size_t i = 0; start + i < stack.size(); ++i) {
      if (!stack[start + i].isTensor() || !stack[start + i].toTensor().defined()) continue;
      round_noisily(stack[start + i].toTensor(), i < known.size() ? known[i].cancels : std::vector<double>(),
                    Random(draw.number, std::to_string(calls++)), draw.step, dtype,
                    approximates && draw.number == 1);
    }
  });
  std::vector<Gradients> draws;
  for (int number = first; number < first + count; ++number) {
    draw = {.number = number / 2, .step = (number % 2 == 0 ? 1 : -1) * unit_roundoff(dtype)};
    calls = 0;
    Args moved = perturbed(args.with({{"(incoming)", incoming}}), draw);
    moved.for_each_tensor([&](const std::string&, Array& array) {
      for (double& element : array.real) element = round_to(dtype, element);
    });
    if (std::optional<Gradients> found = (*this)(moved, moved.list("(incoming)")))
      draws.push_back(*std::move(found));
  }
  return draws;
}

}  // namespace crossref
