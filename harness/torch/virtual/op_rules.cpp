#include "harness/torch/virtual/op_rules.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>

namespace crossref::harness::virtual_aten {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool indexes_by_list(const c10::OperatorHandle& op) {
  return is_among(base_name(op), {"index", "_index_put_impl_"});
}

/// `x[mask] = 1` is a masked_fill_, and needs neither the mask's values on the host nor a copy of the 1.
bool fills_by_mask(const c10::OperatorHandle& op, const Stack& arguments) {
  const c10::IValue values = argument_named(op, arguments, "values");
  if (!values.isTensor() || !values.toTensor().is_cpu() || values.toTensor().numel() != 1) return false;
  int count = 0;
  for_each_tensor(argument_named(op, arguments, "indices"), [&](const at::Tensor&) { ++count; });
  return count == 1 && !argument_named(op, arguments, "accumulate").toBool();
}

bool stays_on_the_host(const c10::OperatorHandle& op, const c10::Argument& argument) {
  return base_name(op).starts_with("_ctc_loss") && argument.name().ends_with("_lengths");
}

}  // namespace

std::string_view base_name(const c10::OperatorHandle& op) {
  const std::string_view name = op.operator_name().name;
  return name.substr(name.find("::") + 2);
}

c10::IValue argument_named(const c10::OperatorHandle& op, const Stack& arguments, std::string_view name) {
  const std::optional<int> index = op.schema().argumentIndexWithName(name);
  return index ? arguments[*index] : c10::IValue();
}

c10::Device settle_device(const c10::OperatorHandle& op, Stack& arguments) {
  const std::vector<c10::Argument>& formals = op.schema().arguments();
  if (indexes_by_list(op)) {
    const c10::Device indexed = arguments[0].toTensor().device();
    arguments[1] = map_tensors(arguments[1], [&](const at::Tensor& index) {
      TORCH_CHECK(index.is_cpu() || index.device() == indexed,
                  "indices should be either on cpu or on the same device as the indexed tensor (", indexed,
                  ")");
      return index.to(indexed);
    });
  } else if (base_name(op).starts_with("_ctc_loss")) {
    c10::IValue& targets = arguments[op.schema().argumentIndexWithName("targets").value_or(0)];
    targets = targets.toTensor().to(arguments[0].toTensor().device());
  }
  std::optional<c10::Device> device;
  const auto meet = [&](c10::Device other) {
    TORCH_CHECK(device.value_or(other) == other,
                "Expected all tensors to be on the same device, but found at least two devices, ", *device,
                " and ", other, "! (when checking the arguments of ", op.operator_name(), ")");
    device = other;
  };
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (stays_on_the_host(op, formals[index])) continue;
    for_each_tensor(arguments[index], [&](const at::Tensor& tensor) {
      const bool is_scalar = tensor.is_cpu() && tensor.dim() == 0 && !writes_argument(op, arguments, index);
      if (!is_scalar) meet(tensor.device());
    });
  }
  if (device && device->is_cuda()) return *device;
  const c10::IValue asked = argument_named(op, arguments, "device");
  if (asked.isDevice() && asked.toDevice().has_index()) return asked.toDevice();
  // Only a generator can have brought a call with CPU tensors here.
  TORCH_CHECK(!device, "Expected a '", device->type(), "' device type for generator but found 'cuda'");
  return c10::impl::getDeviceGuardImpl(c10::kCUDA)->getDevice();
}

bool writes_argument(const c10::OperatorHandle& op, const Stack& arguments, std::size_t index) {
  const c10::Argument& formal = op.schema().arguments()[index];
  if (formal.alias_info() != nullptr) return formal.alias_info()->isWrite();
  // These schemas do not admit that they update the running statistics.
  if (!formal.name().starts_with("running_")) return false;
  if (base_name(op) == "batch_norm_update_stats") return true;
  return is_among(base_name(op), {"native_batch_norm", "cudnn_batch_norm"}) &&
         argument_named(op, arguments, "training").toBool();
}

bool uses_in_part(const c10::OperatorHandle& op, std::size_t index) {
  return index == 0 &&
         is_among(base_name(op),
                  {"index", "index_select", "gather", "take", "masked_select", "_embedding_bag",
                   "_embedding_bag_forward_only", "nll_loss_forward", "_index_put_impl_", "index_add_",
                   "index_copy_", "index_fill_", "index_reduce_", "scatter_", "scatter_add_",
                   "scatter_reduce_", "put_", "masked_scatter_", "embedding_renorm_"});
}

bool synchronises(const c10::OperatorHandle& op, const Stack& arguments) {
  if (indexes_by_list(op)) {
    bool has_mask = false;
    for_each_tensor(arguments[1], [&](const at::Tensor& index) {
      has_mask |= index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
    });
    return has_mask && !fills_by_mask(op, arguments);
  }
  if (base_name(op) == "repeat_interleave") return argument_named(op, arguments, "output_size").isNone();
  // These read a status from their solver.
  if (is_among(base_name(op),
               {"_linalg_eigh", "_linalg_eigvals", "_linalg_svd", "linalg_eig", "linalg_eigvals",
                "linalg_matrix_exp", "cholesky_inverse", "triangular_solve"}))
    return true;
  return op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output);
}

bool draws_random_numbers(const c10::OperatorHandle& op, const Stack& arguments) {
  if (base_name(op) == "native_dropout")
    return argument_named(op, arguments, "train").toOptional<bool>().value_or(true);
  if (const c10::IValue probability = argument_named(op, arguments, "dropout_p"); probability.isDouble())
    return probability.toDouble() > 0 && !base_name(op).ends_with("_backward");
  return op.schema().argumentIndexWithName("generator").has_value();
}

}  // namespace crossref::harness::virtual_aten
