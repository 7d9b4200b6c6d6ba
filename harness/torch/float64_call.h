// A node as it would be if its kernel were perfect: computed in float64 on the CPU.
#pragma once

#include <ATen/core/stack.h>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// An argument on the CPU, with `real` for each floating type of more than 8 bits. Those of 8 are a model's
/// own quantisation, and stay.
c10::IValue converted(const Parameter& parameter, const c10::IValue& value, c10::ScalarType real);

/// Replaces the arguments on the stack with the results. Floating ones are float64 and on the CPU, but for
/// an argument that the op writes and returns, which gets the rounded values. `wide` then has, at each such
/// result, the values before they were rounded. Throws what the op throws.
void call_in_float64(const Subject& subject, torch::jit::Stack& stack, torch::jit::Stack& wide);

}  // namespace crossref::harness
