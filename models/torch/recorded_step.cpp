#include "models/torch/recorded_step.h"

#include <algorithm>

#include "harness/cases/subject.h"
#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "harness/torch/intercept.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"

namespace crossref::models {

using namespace harness;

RecordedStep::RecordedStep(Graph& graph, int number, const Recorder::Parameters& parameters, Locate locate)
    : graph_(graph), number_(number), locate_(std::move(locate)) {
  for (const auto& [name, tensor] : parameters) parameters_[tensor.storage().unsafeGetStorageImpl()] = name;
}

void RecordedStep::record(const std::function<void()>& work) {
  const Interception recording(Interception::Level::kernels,
                               [&](const c10::OperatorHandle& op, torch::jit::Stack& stack) {
                                 const std::lock_guard lock(mutex_);
                                 call(op, stack);
                               });
  work();
}

void RecordedStep::call(const c10::OperatorHandle& handle, torch::jit::Stack& stack) {
  const c10::OperatorName& name = handle.operator_name();
  const Operator& op =
      *find_operator(name.overload_name.empty() ? name.name : name.name + "." + name.overload_name);
  const std::size_t first = stack.size() - op.schema.parameters.size();
  Node node{.name = name.name.substr(name.name.find("::") + 2), .op = op.schema.name, .step = number_};
  if (locate_) locate_(node);
  for (const Parameter& parameter : op.schema.parameters)
    node.args.set(parameter.name, operand(parameter.kind, stack[first + node.args.items.size()], node));
  const bool is_random = draws_random_numbers(op, node.args);
  if (is_random && node.op == "aten::native_dropout") return call_dropout(handle, stack);
  handle.callBoxed(stack);
  if (const int use = uses_[node.name]++; use > 0) node.name += text("_{}", use);
  for (std::size_t i = first; i < stack.size(); ++i)
    node.results.push_back(is_random ? forget(stack[i]) : result(stack[i], node.name));
  const bool has_effect =
      !node.makes().empty() || std::ranges::any_of(op.schema.parameters, &Parameter::written);
  if (!is_random && has_effect) graph_.nodes.push_back(std::move(node));
}

/// Only the mask is random. The result is the input times the mask, which is what the backward op computes.
void RecordedStep::call_dropout(const c10::OperatorHandle& handle, torch::jit::Stack& stack) {
  const c10::IValue input = stack[stack.size() - 3];
  const double chance = stack[stack.size() - 2].toDouble();
  handle.callBoxed(stack);
  torch::jit::Stack product = {input, stack.back(), chance == 1 ? 0.0 : 1 / (1 - chance)};
  call(operator_handle("aten::native_dropout_backward"), product);
  stack[stack.size() - 2] = product[0];
}

void RecordedStep::add_output(const at::Tensor& tensor, const std::string& name) {
  Node unused;
  if (tensor.defined()) graph_.outputs.push_back({.value = value_of(tensor, unused), .name = name});
}

RecordedStep::Geometry RecordedStep::geometry(const at::Tensor& tensor) {
  return {tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset(), tensor.scalar_type()};
}

RecordedStep::Memory& RecordedStep::memory(const at::Tensor& tensor) {
  return memories_
      .try_emplace(tensor.storage().unsafeGetStorageImpl(), Memory{tensor.storage().getWeakStorageImpl()})
      .first->second;
}

std::size_t RecordedStep::add_value(const at::Tensor& tensor, const std::string& name) {
  const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
  if (!dtype || !tensor.has_storage())
    throw std::runtime_error(text("crossref cannot record {}, which is a {}", name, tensor.toString()));
  if (tensor.is_cuda()) graph_.device = "cuda";
  return memory(tensor).views[geometry(tensor)] = graph_.add_value(
             name, TensorType{*dtype, constants(tensor.sizes().vec()), constants(tensor.strides().vec())});
}

std::size_t RecordedStep::value_of(const at::Tensor& tensor, Node& reader) {
  const auto parameter =
      tensor.has_storage() ? parameters_.find(tensor.storage().unsafeGetStorageImpl()) : parameters_.end();
  const bool is_parameter = parameter != parameters_.end();
  if (is_parameter && reader.module.empty())
    reader.module = parameter->second.substr(0, parameter->second.rfind('.'));
  if (tensor.has_storage() && memory(tensor).views.contains(geometry(tensor)))
    return memory(tensor).views[geometry(tensor)];
  const std::size_t value = add_value(tensor, is_parameter ? parameter->second : "input");
  graph_.inputs.push_back({.value = value, .is_weight = true, .data = as_data(tensor)});
  return value;
}

Operand RecordedStep::operand(Parameter::Kind kind, const c10::IValue& value, Node& reader) {
  if (value.isList()) {
    Operand::List list;
    for (const c10::IValue& item : value.toListRef()) list.push_back(operand(kind, item, reader));
    return list;
  }
  if (!value.isTensor()) return constant_operand(plain_value(kind, value));
  const at::Tensor& tensor = value.toTensor();
  if (!tensor.defined()) return none;
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
    return constant_operand(plain_value(kind, tensor.item()));
  return Expr::use(value_of(tensor, reader));
}

Operand RecordedStep::result(const c10::IValue& value, const std::string& name) {
  if (value.isTensor() && value.toTensor().defined()) return Expr::use(add_value(value.toTensor(), name));
  if (!value.isTensorList()) return none;
  Operand::List list;
  for (const c10::IValue& item : value.toListRef()) list.push_back(result(item, name));
  return list;
}

/// Whatever reads the tensor next takes it for an input.
Operand RecordedStep::forget(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().has_storage()) memory(value.toTensor()).views.clear();
  return none;
}

}  // namespace crossref::models
