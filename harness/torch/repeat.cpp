#include "harness/torch/repeat.h"

#include <ATen/core/Tensor.h>

#include <cmath>

#include "base/text.h"

namespace crossref::harness {
namespace {

at::Tensor pick_block(const at::Tensor& output, int64_t times, Block which, Findings& findings) {
  if (output.dim() == 0 || output.size(0) % times != 0) {
    findings.fail(Check::shape,
                  text("an output of sizes {} is not {} blocks", bracketed(output.sizes().vec()), times));
    return output.new_zeros({0});
  }
  const int64_t rows = output.size(0) / times;
  const at::Tensor first = output.narrow(0, 0, rows);
  if (which == Block::first) return first.clone();
  at::Tensor worst = first;
  double farthest = 0;
  for (int64_t index = 1; index < times && farthest < HUGE_VAL; ++index) {
    const at::Tensor block = output.narrow(0, index * rows, rows);
    if (block.equal(first)) continue;
    const at::Tensor same = block.eq(first).logical_or(block.isnan().logical_and(first.isnan()));
    const auto distance =
        block.to(c10::kDouble).sub(first.to(c10::kDouble)).abs().masked_fill(same, 0).max().item<double>();
    if (distance <= farthest) continue;
    farthest = std::isnan(distance) ? HUGE_VAL : distance;
    worst = block;
  }
  return worst.clone();
}

}  // namespace

Program repeated(Program program, const Schema& schema, const Repeat& repeat, Block which) {
  return
      [program = std::move(program), &schema, repeat, which](torch::jit::Stack& stack, Findings& findings) {
        for (const std::string& name : repeat.args) {
          const Parameter* parameter = schema.find(name);
          if (parameter == nullptr || parameter->written)
            throw Declined(text("'{}' cannot be repeated", name));
          c10::IValue& value = stack[parameter - schema.parameters.data()];
          std::vector<int64_t> times(value.toTensor().dim(), 1);
          times[0] = repeat.times;
          try {
            value = value.toTensor().repeat(times);
          } catch (const c10::Error&) {
            throw Declined("there is too little memory for the repeated input");
          }
        }
        program(stack, findings);
        for (c10::IValue& output : stack) {
          if (output.isTensor() && output.toTensor().defined())
            output = pick_block(output.toTensor(), repeat.times, which, findings);
        }
      };
}

}  // namespace crossref::harness
