// Computes a model's node as a perfect kernel would, in float64 on the CPU.
#pragma once

#include <ATen/core/stack.h>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// Moves an argument to the CPU, and casts each floating dtype of more than 8 bits to `real`. The float8
/// dtypes are the model's own quantisation, and are kept.
c10::IValue converted(const Parameter& parameter, const c10::IValue& value, c10::ScalarType real);

/// Replaces the arguments on the stack with the results. Floating results are float64 CPU tensors, except for
/// an argument that the op writes and returns, which gets rounded values. For each such result, `wide` holds
/// the values before rounding. Throws whatever the op throws.
void call_in_float64(const Subject& subject, torch::jit::Stack& stack, torch::jit::Stack& wide);

}  // namespace crossref::harness
