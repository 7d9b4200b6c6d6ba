#include "harness/torch/capture.h"

#include <ATen/core/Tensor.h>

#include <algorithm>

#include "base/files.h"
#include "base/pattern.h"
#include "harness/backends/backend.h"
#include "harness/cases/captured_case.h"
#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

/// Appends the value's dtype, sizes and strides, or the scalar itself, without reading tensor data. Throws
/// Declined.
void add_signature(const c10::IValue& value, std::ostream& signature, bool& has_tensor) {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) add_signature(item, signature, has_tensor);
  } else if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    const bool is_plain =
        tensor.has_storage() && !tensor.is_meta() && !tensor.is_nested() && !tensor._is_zerotensor() &&
        !tensor.key_set().has_any(c10::python_ks | c10::DispatchKeySet(c10::DispatchKey::Functionalize));
    if (!is_plain) throw Declined("a tensor is not plain dense memory");
    has_tensor = true;
    signature << tensor.scalar_type() << tensor.sizes() << tensor.strides();
  } else if (value.isScalar() || value.isString()) {
    signature << value;
  }
  signature << ',';
}

}  // namespace

Capture::Capture(Options options)
    : options_(std::move(options)),
      interception_(Interception::Level::kernels,
                    [this](const c10::OperatorHandle& op, torch::jit::Stack& stack) {
                      try {
                        keep(op, stack);
                      } catch (const std::exception& error) {
                        // A call that cannot be recorded must not stop the workload.
                        const std::lock_guard lock(mutex_);
                        ++left_out_[first_line(error.what())];
                      }
                      op.callBoxed(stack);
                    }) {}

void Capture::keep(const c10::OperatorHandle& handle, const torch::jit::Stack& stack) {
  const std::string name = c10::toString(handle.operator_name());
  const auto selects = [&](const std::string& glob) {
    return glob_matches(glob, name) || glob_matches(canonical_op(glob), name);
  };
  if (!options_.ops.empty() && std::ranges::none_of(options_.ops, selects)) return;
  const std::lock_guard lock(mutex_);
  const Schema& schema = find_operator(name)->schema;
  const auto is_viewed = [](const Parameter& parameter) { return parameter.may_alias && !parameter.written; };
  const bool computes_nothing =
      std::ranges::any_of(schema.parameters, is_viewed) || handle.hasTag(at::Tag::inplace_view) ||
      name.find("empty") != std::string::npos || name == "aten::_local_scalar_dense";
  if (name.starts_with("aten::") && computes_nothing && !options_.everything) return;
  const torch::jit::Stack args(stack.end() - std::ssize(schema.parameters), stack.end());
  std::ostringstream signature;
  bool has_tensor = false;
  for (const c10::IValue& arg : args) add_signature(arg, signature, has_tensor);
  if (!has_tensor && !options_.everything) return;
  if (++counts_[name + signature.str()] > options_.repeats)
    throw Declined("it repeats an earlier call's sizes and arguments");
  if (name.starts_with("aten::as_strided") &&
      args[0].toTensor().nbytes() != args[0].toTensor().storage().nbytes())
    throw Declined("the op reads its input's storage, and a case holds only the input");
  const Inputs inputs = describe_call(schema, args);
  // Validate the call now, because one invalid case would make the entire file unreadable.
  bind_arguments(schema, inputs.specs, name);
  const SavedCase saved = with_real_values(
      {.op = name, .sample = text("{}/{}", options_.label, cases_.size()), .args = inputs.specs}, inputs);
  if (!saved.side_file.empty()) save(options_.folder, name, ".safetensors", saved.side_file);
  cases_.push_back(write_case(saved.call));
}

}  // namespace crossref::harness
