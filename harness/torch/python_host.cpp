#include "harness/torch/python_host.h"

#include "base/input_error.h"
#include "harness/backends/backend.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {

torch::jit::Stack call_python(const std::string& function, const torch::jit::Stack& args) {
  torch::jit::Stack stack = {function, python_list(args)};
  // Dispatching straight to the CPU key hides this call from anything that intercepts ops.
  operator_handle("_crossref::host").callBoxedForDispatchKey(c10::DispatchKey::CPU, stack);
  const std::string& ending = stack.at(0).toStringRef();
  const c10::ArrayRef<c10::IValue> results = stack.at(1).toListRef();
  if (ending == "returned") return results.vec();
  const std::string& message = results.at(0).toStringRef();
  if (ending == "bad input") throw InputError(message);
  if (ending == "declined") throw Declined(message);
  throw std::runtime_error(message);
}

c10::IValue python_list(const torch::jit::Stack& items) {
  const c10::impl::GenericList list(c10::AnyType::get());
  for (const c10::IValue& item : items) list.push_back(item);
  return list;
}

c10::IValue python_arguments(const Schema& schema, torch::jit::Stack args) {
  using Kind = Parameter::Kind;
  for (std::size_t i = 0; i < args.size(); ++i) {
    const Kind kind = schema.parameters[i].kind;
    if (args[i].isInt() && (kind == Kind::dtype || kind == Kind::layout || kind == Kind::memory_format))
      args[i] = *plain_value(kind, args[i]).as<std::string>();
  }
  return python_list(args);
}

}  // namespace crossref::harness
