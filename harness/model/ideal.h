// A node as it would be if its kernel were perfect: computed in float64 on the CPU.
#pragma once

#include <ATen/core/stack.h>

#include "harness/subject.h"

namespace crossref {

/// Replaces the arguments on the stack with the results. Floating ones are float64 and on the CPU, but for
/// an argument that the op writes and returns, which gets the rounded values. `wide` then has, at each such
/// result, the values before they were rounded. Throws what the op throws.
void call_in_float64(const Subject& subject, torch::jit::Stack& stack, torch::jit::Stack& wide);

}  // namespace crossref
