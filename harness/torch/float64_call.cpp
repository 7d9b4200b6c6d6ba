#include "harness/torch/float64_call.h"

#include <ATen/core/Tensor.h>

#include "harness/torch/convert.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;

c10::ScalarType converted_type(c10::ScalarType type, c10::ScalarType real) {
  if (c10::isComplexType(type)) return c10::toComplexType(real);
  return c10::isFloatingType(type) && c10::elementSize(type) > 1 ? real : type;
}

/// Also makes the inputs contiguous, because a kernel that misreads strides would do so in float64 too.
Stack converted_call(const Schema& schema, const Stack& stack, c10::ScalarType real) {
  const bool reads_storage =
      schema.name.starts_with("aten::as_strided") || schema.name.starts_with("aten::sym_");
  Stack result;
  for (const Parameter& parameter : schema.parameters) {
    c10::IValue& arg = result.emplace_back(converted(parameter, stack[result.size()], real));
    if (arg.isTensor() && arg.toTensor().defined() && !parameter.may_alias && !reads_storage)
      arg = arg.toTensor().contiguous();
  }
  return result;
}

/// A formula always computes in float64, but may reject that dtype as its op does, so retry with float32
/// labels.
std::optional<Outputs> by_formula(const Subject& subject, Args args) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      return subject.info.reference(args);
    } catch (const std::runtime_error&) {
      args.for_each_tensor([](const std::string&, Array& array) {
        array.dtype = array.dtype == DType::float64 ? DType::float32 : array.dtype;
      });
    }
  }
  return std::nullopt;
}

std::optional<Stack> call_formula(const Subject& subject, const Stack& args) {
  const Schema& schema = subject.op->schema;
  const std::optional<Outputs> outputs = by_formula(subject, describe_call(schema, args).values);
  if (!outputs) return std::nullopt;
  Stack results;
  for (const Output& output : *outputs) {
    const std::string& target = output.writes.empty() && results.size() < schema.returns.size()
                                    ? schema.returns[results.size()]
                                    : output.writes;
    at::Tensor tensor = output.absent ? at::Tensor() : from_array(output.value);
    if (const Parameter* parameter = output.absent ? nullptr : schema.find(target))
      tensor = args[parameter - schema.parameters.data()].toTensor().copy_(tensor);
    if (output.writes.empty()) results.emplace_back(tensor);
  }
  return results.size() == schema.returns.size() ? std::optional(results) : std::nullopt;
}

/// Copies what the op wrote into a converted argument back to the original argument.
void write_back(const c10::IValue& real, const c10::IValue& written, Stack& results, Stack& wide) {
  if (real.isList()) {
    for (std::size_t i = 0; i < real.toListRef().size(); ++i)
      write_back(real.toListRef()[i], written.toListRef()[i], results, wide);
  }
  if (!real.isTensor() || !real.toTensor().defined() || real.toTensor().is_same(written.toTensor())) return;
  if (real.toTensor().sizes() != written.toTensor().sizes())
    real.toTensor().resize_(written.toTensor().sizes());
  real.toTensor().copy_(written.toTensor());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].isTensor() && results[i].toTensor().is_same(written.toTensor()))
      wide[i] = std::exchange(results[i], real);
  }
}

}  // namespace

c10::IValue converted(const Parameter& parameter, const c10::IValue& value, c10::ScalarType real) {
  if (value.isList()) {
    const c10::impl::GenericList list = list_for(parameter);
    for (const c10::IValue& item : value.toListRef()) list.push_back(converted(parameter, item, real));
    return list;
  }
  if (value.isDevice()) return c10::Device(c10::kCPU);
  if (value.isInt() && parameter.kind == Parameter::Kind::dtype)
    return converted_type(value.toScalarType(), real);
  if (!value.isTensor() || !value.toTensor().defined() ||
      value.toTensor().unsafeGetTensorImpl()->is_wrapped_number())
    return value;
  return value.toTensor().to(c10::kCPU, converted_type(value.toTensor().scalar_type(), real));
}

void call_in_float64(const Subject& subject, Stack& stack, Stack& wide) {
  const Schema& schema = subject.op->schema;
  Stack args = converted_call(schema, stack, c10::kDouble);
  std::optional<Stack> results =
      !subject.op->is_aten && subject.info.reference ? call_formula(subject, args) : std::nullopt;
  if (!results) {
    try {
      operator_handle(schema.name).callBoxed(results.emplace(args));
    } catch (const std::exception&) {
      // Some kernels do not support float64, so float32 is the best available.
      args = converted_call(schema, stack, c10::kFloat);
      operator_handle(schema.name).callBoxed(results.emplace(args));
    }
  }
  wide.assign(results->size(), {});
  for (std::size_t i = 0; i < args.size(); ++i) {
    // Batch norm does not declare that it updates its statistics.
    const bool is_updated = schema.parameters[i].name.starts_with("running_") && args[i].isTensor() &&
                            args[i].toTensor().defined() &&
                            !args[i].toTensor().equal(stack[i].toTensor().to(args[i].toTensor().options()));
    if (schema.parameters[i].written || is_updated) write_back(stack[i], args[i], *results, wide);
  }
  stack = *std::move(results);
}

}  // namespace crossref::harness
