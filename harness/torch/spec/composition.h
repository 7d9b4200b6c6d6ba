// Runs a user's reference, a composition of ATen ops, in float64, and observes or alters its steps.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "harness/checks/stepwise.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// Converts an argument to a LibTorch value. A tensor is a fresh CPU copy, widened as from_array() does.
c10::IValue wide_value(const Parameter& parameter, const Args::Value& value);

/// Runs `work` with every 16-bit or 32-bit floating dtype replaced by float64, whatever the code asks for.
/// During a Sensitivity draw, each op's result is perturbed as if it were rounded, which reveals cancellation
/// between the steps. `values` are the LibTorch values of `args`, in the same order.
Composition compose_in_float64(const std::function<void()>& work, const Args& args = {},
                               const torch::jit::Stack& values = {}, const StepOptions& treatment = {});

/// For a compiled reference, whose steps cannot be observed. During a Sensitivity draw, it perturbs the
/// results that are so small that float32 may flush them, as compose_in_float64() does for each step.
void perturb_tiny_results(const torch::jit::Stack& results);

/// Runs `work` unaltered, and returns Rounding::means_float64 for the part that ran without raising.
std::vector<bool> float64_requests(const std::function<void()>& work);

}  // namespace crossref::harness
