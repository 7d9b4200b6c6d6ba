// PyTorch's wheels hold no PTX, so ATen's CUDA kernels cannot run on the virtual GPU. The device loads this
// library into a process that has them, and calls crossref_replace_aten_kernels(), which puts host kernels in
// their place.
#include <c10/core/DeviceGuard.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <set>

#include "harness/torch/virtual/host_kernels.h"
#include "harness/torch/virtual/memory_statistics.h"
#include "harness/torch/virtual/runtime.h"

namespace crossref::harness::virtual_aten {
namespace {

using c10::DispatchKey;
using c10::KernelFunction;
using c10::OperatorHandle;

class OnHost final : public c10::OperatorKernel {
 public:
  explicit OnHost(HostKernel kernel) : kernel_(kernel) {}
  void operator()(const OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    run_on_host(op, *stack, kernel_);
  }

 private:
  HostKernel kernel_;
};

/// For ops that ATen also has in terms of other ops, such as a loop for each of the foreach ops.
void run_composite(const OperatorHandle& op, Stack* stack) {
  op.callBoxedForDispatchKey(DispatchKey::CompositeExplicitAutograd, *stack);
}

void refuse_op(const OperatorHandle& op, Stack* /*stack*/) {
  refuse(c10::toString(op.operator_name()) + ", which has no CPU kernel to take its values from");
}

void refuse_layout(const OperatorHandle& op, Stack* /*stack*/) {
  refuse(c10::toString(op.operator_name()) + " on a sparse or quantized tensor");
}

/// nn.TransformerEncoder packs a padded batch into a nested tensor for inference. That already waits for the
/// device, so these ops can work on copies in host memory.
void run_on_copies(const OperatorHandle& op, Stack* stack) {
  Stack values = torch::jit::pop(*stack, op.schema().arguments().size());
  const c10::Device device = settle_device(op, values);
  for (c10::IValue& value : values)
    value = map_tensors(value, [](const at::Tensor& each) { return each.cpu(); });
  op.callBoxed(values);
  stack->emplace_back(values[0].toTensor().to(device));
}

/// ATen then takes its own path for recurrent layers and for ctc_loss.
void decline_cudnn(const OperatorHandle& op, Stack* stack) {
  torch::jit::drop(*stack, op.schema().arguments().size());
  stack->emplace_back(false);
}

/// ATen's own code serves for copies that need no kernel, since it calls cudaMemcpyAsync as the device
/// expects.
void copy(const OperatorHandle& op, Stack* stack) {
  const at::Tensor target = torch::jit::peek(*stack, 0, 3).toTensor();
  c10::IValue& source_argument = torch::jit::peek(*stack, 1, 3);
  const at::Tensor source = source_argument.toTensor();
  const bool is_memcpy = target.dtype() == source.dtype() && target.sizes() == source.sizes() &&
                         target.is_contiguous() && source.is_contiguous() && !target.is_conj() &&
                         !source.is_conj() && !target.is_neg() && !source.is_neg();
  if (is_memcpy || !target.is_cuda() || !source.is_cuda() || source._is_zerotensor() ||
      target._is_zerotensor()) {
    run_composite(op, stack);
    return;
  }
  if (source.device() != target.device()) {
    const at::Tensor packed = source.resolve_conj().resolve_neg().contiguous();
    source_argument = packed.new_empty(packed.sizes(), target.device()).copy_(packed);
  }
  run_on_host(op, *stack, cpu_kernel);
}

/// Whether ATen's CUDA code for the op launches nothing, because it only allocates, copies or makes a view.
bool needs_no_kernel(const OperatorHandle& op) {
  static const std::set<std::string_view> names = {"empty",
                                                   "empty_strided",
                                                   "resize_",
                                                   "set_",
                                                   "is_set_to",
                                                   "record_stream",
                                                   "_local_scalar_dense",
                                                   "_efficientzerotensor",
                                                   "_fused_sdp_choice"};
  const auto is_view = [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  };
  return names.contains(base_name(op)) || std::ranges::any_of(op.schema().returns(), is_view);
}

/// A kernel that the user's program has put in the place of ATen's must be the one that runs.
bool has_users_kernel(const OperatorHandle& op) {
  if (!op.hasKernelForDispatchKey(DispatchKey::CUDA)) return false;
  const std::string origin = op.getComputedKernelForDispatchKey(DispatchKey::CUDA).debug();
  return origin.find("aten/src/ATen/") == std::string::npos &&
         origin.find("torch/_native/") == std::string::npos;
}

std::optional<KernelFunction> replacement_for(const OperatorHandle& op, const HostKernels& host_kernels) {
  const auto on_host = [](HostKernel kernel) {
    return KernelFunction::makeFromBoxedKernel(
        c10::BoxedKernel::makeFromFunctor(std::make_unique<OnHost>(kernel)));
  };
  const std::string_view name = base_name(op);
  const std::string& overload = op.operator_name().overload_name;
  const bool has_cuda_kernel = op.hasKernelForDispatchKey(DispatchKey::CUDA);
  const bool has_cpu_kernel = op.hasKernelForDispatchKey(DispatchKey::CPU);
  if (name == "copy_" && overload.empty()) return KernelFunction::makeFromBoxedFunction<copy>();
  if (name == "_nested_tensor_from_mask" && overload.empty())
    return KernelFunction::makeFromBoxedFunction<run_on_copies>();
  if (name == "cudnn_is_acceptable" || name == "_use_cudnn_ctc_loss" || name == "_use_miopen_ctc_loss")
    return KernelFunction::makeFromBoxedFunction<decline_cudnn>();
  if (const auto found = host_kernels.find(name); found != host_kernels.end()) {
    const bool is_other_op = overload == "quantized" || (name == "cudnn_batch_norm" && overload == "out");
    if (overload.empty() || (has_cuda_kernel && !is_other_op)) return on_host(found->second);
  }
  if (!has_cuda_kernel || needs_no_kernel(op)) return std::nullopt;
  if (has_cpu_kernel) return on_host(cpu_kernel);
  if (op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd))
    return KernelFunction::makeFromBoxedFunction<run_composite>();
  return KernelFunction::makeFromBoxedFunction<refuse_op>();
}

class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

void replace_kernels() {
  IgnoreWarnings about_overriding;
  const c10::WarningUtils::WarningHandlerGuard quiet(&about_overriding);
  HostKernels host_kernels = layer_kernels();
  host_kernels.merge(attention_kernels());
  host_kernels.merge(recurrent_kernels());
  host_kernels.merge(scaled_product_kernels());
  // Never destroyed, since ops may run until the process ends.
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || !name.name.starts_with("aten::")) continue;
    const auto replace = [&](DispatchKey key, const KernelFunction& kernel) {
      registrations->push_back(
          dispatcher.registerImpl(name, key, kernel, std::nullopt, nullptr, "crossref's virtual GPU"));
    };
    if (const std::optional<KernelFunction> kernel = replacement_for(*op, host_kernels);
        kernel && !has_users_kernel(*op))
      replace(DispatchKey::CUDA, *kernel);
    if (name.overload_name.empty() &&
        (base_name(*op) == "_transformer_encoder_layer_fwd" || base_name(*op) == "to_padded_tensor"))
      replace(DispatchKey::NestedTensorCUDA, KernelFunction::makeFromBoxedFunction<run_on_copies>());
    for (const DispatchKey key :
         {DispatchKey::SparseCUDA, DispatchKey::SparseCsrCUDA, DispatchKey::QuantizedCUDA}) {
      if (op->hasKernelForDispatchKey(key))
        replace(key, KernelFunction::makeFromBoxedFunction<refuse_layout>());
    }
  }
}

}  // namespace
}  // namespace crossref::harness::virtual_aten

extern "C" __attribute__((visibility("default"))) void crossref_replace_aten_kernels() {
  crossref::harness::virtual_aten::replace_kernels();
  crossref::harness::virtual_aten::keep_memory_statistics();
}
