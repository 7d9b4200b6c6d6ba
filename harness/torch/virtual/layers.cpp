// Matrix products, convolutions, normalizations, softmax and dropout, where CUDA differs from the CPU.
#include <ATen/native/Resize.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/grid_sampler_2d.h>
#include <ATen/ops/grid_sampler_2d_backward.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>

#include "harness/torch/virtual/host_kernels.h"

namespace crossref::harness::virtual_aten {
namespace {

bool has_out_argument(const HostCall& call) { return call.op.schema().arguments().back().is_out(); }

void widen_inputs(HostCall& call) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    if (!writes_argument(call.op, call.arguments, index))
      call.arguments[index] = map_tensors(call.arguments[index], widened);
  }
}

void require_dtype_of(const at::Tensor& model, const at::Tensor& tensor) {
  TORCH_CHECK(!tensor.defined() || tensor.dtype() == model.dtype(), "expected scalar type ",
              model.scalar_type(), " but found ", tensor.scalar_type());
}

/// The CPU's result for the op's plainest overload, with those arguments of the call that it has.
at::Tensor plain_overload(const HostCall& call) {
  HostCall plain{c10::Dispatcher::singleton().findSchemaOrThrow(call.op.operator_name().name.c_str(), "")};
  for (const c10::Argument& formal : plain.op.schema().arguments())
    plain.arguments.push_back(call[formal.name()]);
  return cpu_kernel(plain)[0].toTensor();
}

Stack one_result(const HostCall& call, const at::Tensor& result) {
  if (!has_out_argument(call)) return {result};
  const at::Tensor& out = call.arguments.back().toTensor();
  require_dtype_of(result, out);
  at::native::resize_output(out, result.sizes());
  return {out.copy_(result)};
}

/// cuBLAS has no integers, and can give a float32 product of 16-bit matrices.
Stack matrix_product(HostCall& call) {
  const at::Tensor second = call.arguments[1].toTensor();
  TORCH_CHECK_NOT_IMPLEMENTED(second.is_floating_point() || second.is_complex(), '"', base_name(call.op),
                              "_cuda\" not implemented for '", second.scalar_type(), "'");
  if (call["out_dtype"].isNone()) return cpu_kernel(call);
  const at::ScalarType wanted = call["out_dtype"].toScalarType();
  const bool adds = !call["beta"].isNone();
  require_dtype_of(second, call.arguments[adds ? 2 : 0].toTensor());
  TORCH_CHECK(wanted == second.scalar_type() ||
                  (wanted == at::kFloat && at::isReducedFloatingType(second.scalar_type())),
              "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
  widen_inputs(call);
  return one_result(call, plain_overload(call).to(wanted));
}

/// cuDNN's results are channels-last if the input or the weight is.
Stack convolve(HostCall& call) {
  const at::Tensor input = call.tensor("input"), weight = call.tensor("weight");
  for (const at::Tensor& other : {weight, call.tensor("bias")}) {
    TORCH_CHECK(!other.defined() || other.dtype() == input.dtype(), "Input type (", input.scalar_type(),
                ") and ", other.is_same(weight) ? "weight" : "bias", " type (", other.scalar_type(),
                ") should be the same");
  }
  at::MemoryFormat format = input.suggest_memory_format();
  if (format == at::MemoryFormat::Contiguous) format = weight.suggest_memory_format();
  if (input.scalar_type() == at::kDouble) format = at::MemoryFormat::Contiguous;
  widen_inputs(call);
  Stack results = cpu_kernel(call);
  for (c10::IValue& result : results) {
    result = map_tensors(result, [&](const at::Tensor& values) {
      const bool is_bias = values.dim() == 1;
      return at::empty_like(values, input.options(), is_bias ? at::MemoryFormat::Contiguous : format)
          .copy_(values);
    });
  }
  return results;
}

Stack softmax(HostCall& call) {
  if (!call["half_to_float"].toBool()) return cpu_kernel(call);
  widen_inputs(call);
  call.set("half_to_float", false);
  return cpu_kernel(call);
}

Stack softmax_backward(HostCall& call) {
  const at::ScalarType wanted = call["input_dtype"].toScalarType();
  if (wanted != at::kHalf || call.tensor("grad_output").scalar_type() != at::kFloat) return cpu_kernel(call);
  call.set("input_dtype", at::kFloat);
  return one_result(call, plain_overload(call).to(wanted));
}

/// CUDA keeps the statistics of 16-bit inputs in float32.
Stack layer_norm(HostCall& call) {
  const at::Tensor input = call.tensor("input");
  for (const char* name : {"weight", "bias"}) require_dtype_of(input, call.tensor(name));
  widen_inputs(call);
  Stack results = cpu_kernel(call);
  results[0] = in_dtype_of(input, results[0].toTensor());
  return results;
}

/// The results are the gradients of the input, the weight and the bias.
Stack norm_backward(HostCall& call) {
  const at::Tensor input = call.tensor("input"), weight = call.tensor("weight");
  const at::Tensor& parameter = weight.defined() ? weight : input;
  widen_inputs(call);
  const Stack results = cpu_kernel(call);
  return {in_dtype_of(input, results[0].toTensor()), in_dtype_of(parameter, results[1].toTensor()),
          in_dtype_of(parameter, results[2].toTensor())};
}

Stack rms_norm_backward(HostCall& call) {
  const at::Tensor input = call.tensor("input"), weight = call.tensor("weight");
  const std::int64_t rows = call.tensor("rstd").numel();
  const std::int64_t columns = c10::multiply_integers(call["normalized_shape"].toIntVector());
  const at::Tensor inverse_rms = call.tensor("rstd").reshape({rows, 1});
  const at::Tensor normalized = widened(input).reshape({rows, columns}).mul(inverse_rms);
  const at::Tensor grad = widened(call.tensor("grad_out")).reshape({rows, columns});
  const at::Tensor weighted = weight.defined() ? grad.mul(weight.flatten()) : grad;
  const at::Tensor along_input = normalized.mul(weighted.mul(normalized).mean(1, /*keepdim=*/true));
  const c10::IValue mask = call["output_mask"];
  Stack results = {at::Tensor(), at::Tensor()};
  if (mask.toListRef()[0].toBool())
    results[0] =
        input.new_empty(input.sizes()).copy_(weighted.sub(along_input).mul(inverse_rms).view_as(input));
  if (mask.toListRef()[1].toBool() && weight.defined())
    results[1] = in_dtype_of(weight, grad.mul(normalized).sum(0).view_as(weight));
  return results;
}

Stack cudnn_batch_norm(HostCall& call) {
  const at::Tensor input = call.tensor("input");
  const auto [output, mean, inverse_deviation] =
      at::native_batch_norm(input, call.tensor("weight"), call.tensor("bias"), call.tensor("running_mean"),
                            call.tensor("running_var"), call["training"].toBool(),
                            call["exponential_average_factor"].toDouble(), call["epsilon"].toDouble());
  return {output, mean, inverse_deviation, input.new_empty({0}, at::kByte)};
}

Stack cudnn_batch_norm_backward(HostCall& call) {
  const auto [of_input, of_weight, of_bias] = at::native_batch_norm_backward(
      call.tensor("grad_output"), call.tensor("input"), call.tensor("weight"), call.tensor("running_mean"),
      call.tensor("running_var"), call.tensor("save_mean"), call.tensor("save_var"), /*train=*/true,
      call["epsilon"].toDouble(), {true, true, true});
  return {of_input, of_weight, of_bias};
}

// cuDNN's sampler is bilinear, pads with zeros and aligns corners.
constexpr std::int64_t bilinear = 0, zero_padding = 0;

Stack cudnn_grid_sampler(HostCall& call) {
  return {at::grid_sampler_2d(call.tensor("self"), call.tensor("grid"), bilinear, zero_padding, true)};
}

Stack cudnn_grid_sampler_backward(HostCall& call) {
  const auto [of_input, of_grid] =
      at::grid_sampler_2d_backward(call.tensor("grad_output"), call.tensor("self"), call.tensor("grid"),
                                   bilinear, zero_padding, true, {true, true});
  return {of_input, of_grid};
}

/// The CPU's kernel takes no generator, and would draw from the CPU's.
Stack dropout(HostCall& call) {
  if (!call.generator) return cpu_kernel(call);
  const at::Tensor input = call.tensor("input");
  const double keep = 1 - call["p"].toDouble();
  const at::Tensor mask = at::empty_like(input, at::kBool).bernoulli_(keep, call.generator);
  return {in_dtype_of(input, widened(input).mul(mask).mul_(keep > 0 ? 1 / keep : 0)), mask};
}

}  // namespace

HostKernels layer_kernels() {
  HostKernels kernels = {{"convolution", convolve},
                         {"_convolution", convolve},
                         {"convolution_backward", convolve},
                         {"_softmax", softmax},
                         {"_log_softmax", softmax},
                         {"_softmax_backward_data", softmax_backward},
                         {"_log_softmax_backward_data", softmax_backward},
                         {"native_layer_norm", layer_norm},
                         {"native_layer_norm_backward", norm_backward},
                         {"native_batch_norm_backward", norm_backward},
                         {"_fused_rms_norm", cpu_kernel},
                         {"_grouped_mm", cpu_kernel},
                         {"conj_physical_", cpu_kernel},
                         {"_fused_rms_norm_backward", rms_norm_backward},
                         {"cudnn_batch_norm", cudnn_batch_norm},
                         {"cudnn_batch_norm_backward", cudnn_batch_norm_backward},
                         {"cudnn_grid_sampler", cudnn_grid_sampler},
                         {"cudnn_grid_sampler_backward", cudnn_grid_sampler_backward},
                         {"native_dropout", dropout}};
  for (const char* name : {"mm", "bmm", "addmm", "addmm_", "baddbmm", "baddbmm_", "addbmm", "addbmm_",
                           "addmv", "addmv_", "dot", "vdot"})
    kernels[name] = matrix_product;
  return kernels;
}

}  // namespace crossref::harness::virtual_aten
