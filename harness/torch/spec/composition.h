// A user's composition of ops as a reference.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "harness/checks/stepwise.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// An argument as LibTorch takes it: a fresh CPU tensor, in float64 unless it is whole.
c10::IValue wide_value(const Parameter& parameter, const Args::Value& value);

/// Runs `work`, in which each op gets float64 for any narrower type of 16 or 32 bits, whatever the code asks
/// for. During a draw of Sensitivity, each op's result moves as if it were rounded, which shows what cancels
/// within the composition. `values` are the tensors that stand for `args`, in the same order.
Composition compose_in_float64(const std::function<void()>& work, const Args& args = {},
                               const torch::jit::Stack& values = {}, const Treatment& treatment = {});

/// For the results of compiled code, whose steps cannot be seen. During a draw of Sensitivity, it moves those
/// that are so small that float32 may lose them on the way, as compose_in_float64() does for each step.
void shake_tiny_results(const torch::jit::Stack& results);

/// Runs `work` as it is, and gives Rounding::means_float64 as far as it gets without raising.
std::vector<bool> float64_requests(const std::function<void()>& work);

}  // namespace crossref::harness
