#include "harness/torch/capture.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <sstream>

#include "base/files.h"
#include "base/hash.h"
#include "base/pattern.h"
#include "harness/backends/backend.h"
#include "harness/cases/captured_case.h"
#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

/// An integer or bool tensor of up to this many elements is an argument, and a larger one is data.
constexpr int64_t most_argument_elements = 65536;
/// How many sets of such values are kept without a gap, and how many bytes of tensors their calls may hold.
constexpr int64_t most_in_a_row = 128;
constexpr int64_t most_bytes_in_a_row = int64_t{256} << 20;
/// The room for values of which no call is kept.
constexpr int64_t thinned_out = -1;

struct CallSignature {
  std::ostringstream shapes;  ///< Each tensor's dtype, sizes and strides, and each scalar.
  std::string integers;       ///< The bytes of the small integer tensors.
  int64_t bytes = 0;          ///< Of all tensors.
  bool has_tensor = false;
};

/// Throws Declined. `is_read` is false for an argument that only takes a result.
void add_signature(const c10::IValue& value, bool is_read, CallSignature& signature) {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) add_signature(item, is_read, signature);
  } else if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    const bool is_plain =
        tensor.has_storage() && !tensor.is_meta() && !tensor.is_nested() && !tensor._is_zerotensor() &&
        !tensor.key_set().has_any(c10::python_ks | c10::DispatchKeySet(c10::DispatchKey::Functionalize));
    if (!is_plain) throw Declined("a tensor is not plain dense memory");
    signature.has_tensor = true;
    signature.bytes += static_cast<int64_t>(tensor.nbytes());
    signature.shapes << tensor.scalar_type() << tensor.sizes() << tensor.strides();
    if (is_read && c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true) && tensor.numel() > 0 &&
        tensor.numel() <= most_argument_elements) {
      const at::Tensor values = tensor.cpu().resolve_neg().contiguous();
      signature.integers.append(static_cast<const char*>(values.const_data_ptr()), values.nbytes());
    }
  } else if (value.isScalar() || value.isString()) {
    signature.shapes << value;
  }
  signature.shapes << ',';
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

void Capture::admit(Series& series, uint64_t digest, int64_t bytes) const {
  const int64_t position = std::ssize(series.room);
  const auto [entry, is_new] = series.room.try_emplace(digest, thinned_out);
  int64_t& room = entry->second;
  if (is_new && position == series.next_kept) {
    const int64_t fitting = most_bytes_in_a_row / std::max<int64_t>(bytes, 1) / options_.repeats;
    const int64_t in_a_row = std::max(options_.repeats, std::min(most_in_a_row, fitting));
    // The gap keeps growing, so it cannot stay in step with a period of the workload, such as a page's size.
    series.next_kept += 1 + position / in_a_row;
    room = options_.repeats;
  }
  if (room == thinned_out)
    throw Declined(
        "it differs from many earlier calls only in an integer tensor's values (raise repeats= to keep "
        "more)");
  if (room == 0) throw Declined("it repeats an earlier call's sizes and arguments");
  --room;
}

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
  CallSignature signature;
  for (std::size_t i = 0; i < args.size(); ++i)
    add_signature(args[i], !schema.parameters[i].is_out, signature);
  if (!signature.has_tensor && !options_.everything) return;
  admit(series_[name + signature.shapes.str()], hash_bytes(signature.integers), signature.bytes);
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
