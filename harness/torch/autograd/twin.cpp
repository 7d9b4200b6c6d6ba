// Implements Twin, the float64 autograd reference for gradients that gradients.h declares.
#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>

#include "harness/checks/gradient/gradients.h"
#include "harness/torch/autograd/autograd.h"
#include "harness/torch/autograd/dataflow.h"
#include "harness/torch/convert.h"
#include "harness/torch/executor.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/spec/composition.h"
#include "harness/torch/spec/portable_products.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

std::string their_name(const Likeness& likeness, const std::string& leaf) {
  const std::size_t bracket = std::min(leaf.find('['), leaf.size());
  for (const auto& [theirs, mine] : likeness.pairs()) {
    if (mine == leaf.substr(0, bracket)) return theirs + leaf.substr(bracket);
  }
  throw Uncovered(text("its model has no '{}'", leaf));
}

/// Replaces each None that means a dtype-dependent number, such as a default `eps`, with that number.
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

std::vector<at::Tensor> written_tensors(const Schema& schema, const Stack& stack) {
  std::vector<at::Tensor> written;
  for (std::size_t i = 0; i < stack.size(); ++i) {
    if (schema.parameters[i].written && stack[i].isTensor()) written.push_back(stack[i].toTensor());
  }
  return written;
}

}  // namespace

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

bool Twin::refuses(const Args& args, const Incoming& incoming) const {
  std::string error;
  return !run(args, incoming, /*widens=*/true, &error) &&
         error.find("not differentiable") != std::string::npos;
}

std::optional<Gradients> Twin::run(const Args& args, const Incoming& incoming, bool widens,
                                   std::string* error) const {
  const auto restore = c10::make_scope_exit([before = c10::get_default_dtype()] {
    c10::set_default_dtype(before);
    // Discard any guard zone damage by the reference, so that it is not blamed on the next kernel.
    take_damage();
  });
  if (widens) c10::set_default_dtype(c10::scalarTypeToTypeMeta(c10::kDouble));
  const std::optional<Likeness>& likeness = subject_.likeness;
  const Schema& schema = likeness ? likeness->model_schema() : subject_.op->schema;
  try {
    Args given = likeness ? likeness->model_args(args) : args;
    if (widens) given = widened(schema, std::move(given));
    std::vector<std::string> leaves = leaves_;
    for (std::string& leaf : leaves) leaf = likeness ? their_name(*likeness, leaf) : leaf;
    Stack stack;
    for (const Parameter& parameter : schema.parameters) {
      const Args::Value& value = *given.find(parameter.name);
      stack.push_back(wide_value(parameter, value));
      if (const Array* array = value.as<Array>())
        stack.back() = stack.back().toTensor().to(scalar_type(array->dtype));
    }
    std::vector<at::Tensor> seeds;
    for (const Args::Value& seed : incoming)
      seeds.push_back(seed.is_none() ? at::Tensor() : from_array(*seed.as<Array>()));
    const Forward forward = [&](Stack& values) {
      if (subject_.composition)
        return read_copies_of(written_tensors(schema, values),
                              [&] { subject_.composition(args, values, widens); });
      const c10::OperatorHandle op = operator_handle(schema.name);
      // Drop the output buffers that Likeness appends to the parameters of the op that the subject is like.
      values.resize(op.schema().arguments().size());
      if (!call_portable_product(schema.name, values)) op.callBoxed(values);
    };
    Pass pass;
    const std::vector<at::Tensor> found =
        differentiate(schema, std::move(stack), {.leaves = std::move(leaves)}, seeds, forward, pass);
    if (std::ranges::count(pass.used, true) == 0) return std::nullopt;
    Gradients gradients{.used = pass.used, .is_builtin = !pass.is_custom && !pass.is_opaque_to_autograd};
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const Array& leaf = tensor_named(args, leaves_[i]);
      gradients.values.push_back(found[i].defined() && !found[i]._is_zerotensor()
                                     ? as_array(found[i].resolve_conj().resolve_neg())
                                     : Array::zeros(leaf.dtype, leaf.sizes));
      gradients.values.back().dtype = leaf.dtype;
    }
    return gradients;
  } catch (const TooLarge&) {
    throw;
  } catch (const std::exception& raised) {
    // Taking the message clears Python's error.
    std::string message = message_of(raised);
    if (error != nullptr) *error = std::move(message);
    return std::nullopt;
  }
}

}  // namespace crossref::harness
