// The fused cells of LSTMs and GRUs, which ATen uses on CUDA when cuDNN is not available. A workspace holds
// what the backward pass needs, in the order that CUDA's kernels use.
#include <ATen/ops/cat.h>

#include "harness/torch/virtual/host_kernels.h"

namespace crossref::harness::virtual_aten {
namespace {

at::Tensor biased_gates(const HostCall& call, const std::string& side) {
  const at::Tensor gates = widened(call.tensor(side + "_gates"));
  const at::Tensor bias = call.tensor(side + "_bias");
  return bias.defined() ? gates.add(bias) : gates;
}

at::Tensor complement(const at::Tensor& x) { return x.neg().add_(1); }
at::Tensor sigmoid_slope(const at::Tensor& y) { return y.mul(complement(y)); }
at::Tensor tanh_slope(const at::Tensor& y) { return complement(y.square()); }

at::Tensor bias_gradient(const HostCall& call, const at::Tensor& of_gates) {
  return call["has_bias"].toBool() ? of_gates.sum(0) : at::Tensor();
}

Stack all_in_dtype_of(const at::Tensor& model, std::initializer_list<at::Tensor> tensors) {
  Stack results;
  for (const at::Tensor& tensor : tensors) results.emplace_back(in_dtype_of(model, tensor));
  return results;
}

Stack lstm_cell(HostCall& call) {
  const std::vector<at::Tensor> gates =
      biased_gates(call, "input").add(biased_gates(call, "hidden")).chunk(4, 1);
  const at::Tensor input = gates[0].sigmoid(), forget = gates[1].sigmoid();
  const at::Tensor candidate = gates[2].tanh(), output = gates[3].sigmoid();
  const at::Tensor cell = forget.mul(call.tensor("cx")).add(input.mul(candidate));
  return all_in_dtype_of(call.tensor("cx"),
                         {output.mul(cell.tanh()), cell, at::cat({input, forget, candidate, output}, 1)});
}

Stack lstm_cell_backward(HostCall& call) {
  const at::Tensor old_cell = call.tensor("cx");
  const auto gradient = [&](const char* name) {
    return widened(call.tensor(name).defined() ? call.tensor(name) : old_cell.new_zeros(old_cell.sizes()));
  };
  const std::vector<at::Tensor> gates = widened(call.tensor("workspace")).chunk(4, 1);
  const at::Tensor &input = gates[0], &forget = gates[1], &candidate = gates[2], &output = gates[3];
  const at::Tensor squashed = widened(call.tensor("cy")).tanh();
  const at::Tensor of_cell =
      gradient("grad_hy").mul(output).mul(tanh_slope(squashed)).add(gradient("grad_cy"));
  const at::Tensor of_gates = at::cat(
      {of_cell.mul(candidate).mul(sigmoid_slope(input)), of_cell.mul(old_cell).mul(sigmoid_slope(forget)),
       of_cell.mul(input).mul(tanh_slope(candidate)),
       gradient("grad_hy").mul(squashed).mul(sigmoid_slope(output))},
      1);
  return all_in_dtype_of(old_cell, {of_gates, of_cell.mul(forget), bias_gradient(call, of_gates)});
}

Stack gru_cell(HostCall& call) {
  const std::vector<at::Tensor> input = biased_gates(call, "input").chunk(3, 1);
  const std::vector<at::Tensor> hidden = biased_gates(call, "hidden").chunk(3, 1);
  const at::Tensor state = widened(call.tensor("hx"));
  const at::Tensor reset = input[0].add(hidden[0]).sigmoid(), update = input[1].add(hidden[1]).sigmoid();
  const at::Tensor candidate = input[2].add(reset.mul(hidden[2])).tanh();
  return all_in_dtype_of(call.tensor("hx"), {candidate.add(update.mul(state.sub(candidate))),
                                             at::cat({reset, update, candidate, state, hidden[2]}, 1)});
}

Stack gru_cell_backward(HostCall& call) {
  const std::vector<at::Tensor> saved = widened(call.tensor("workspace")).chunk(5, 1);
  const at::Tensor &reset = saved[0], &update = saved[1], &candidate = saved[2], &state = saved[3];
  const at::Tensor grad = widened(call.tensor("grad_hy"));
  const at::Tensor of_update = grad.mul(state.sub(candidate)).mul(sigmoid_slope(update));
  const at::Tensor of_candidate = grad.mul(complement(update)).mul(tanh_slope(candidate));
  const at::Tensor of_reset = of_candidate.mul(saved[4]).mul(sigmoid_slope(reset));
  const at::Tensor of_input = at::cat({of_reset, of_update, of_candidate}, 1);
  const at::Tensor of_hidden = at::cat({of_reset, of_update, of_candidate.mul(reset)}, 1);
  return all_in_dtype_of(
      call.tensor("workspace"),
      {of_input, of_hidden, grad.mul(update), bias_gradient(call, of_input), bias_gradient(call, of_hidden)});
}

/// Only cuDNN needs the weights in one buffer.
Stack leave_weights_apart(HostCall& call) {
  return {call["weight_arr"].toListRef()[0].toTensor().new_empty({0})};
}

}  // namespace

HostKernels recurrent_kernels() {
  return {{"_thnn_fused_lstm_cell", lstm_cell},
          {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
          {"_thnn_fused_gru_cell", gru_cell},
          {"_thnn_fused_gru_cell_backward", gru_cell_backward},
          {"_cudnn_rnn_flatten_weight", leave_weights_apart}};
}

}  // namespace crossref::harness::virtual_aten
