// Stands in for `_scaled_mm` and `_grouped_mm` where a reference calls them. ATen's kernels for the CPU take
// no float64, no block scales and only some strides.
#pragma once

#include <ATen/core/stack.h>

#include <functional>
#include <string>

namespace crossref::harness {

/// If the op is one of the two, replaces its arguments at the end of the stack with its result and returns
/// true. Any floating tensor may be wider than the op allows. What the op leaves undefined is NaN, in the
/// result and in its gradients. Throws as the op's formula does.
bool call_portable_product(const std::string& op, torch::jit::Stack& stack);

/// Runs `work` with those two ops replaced.
void with_portable_products(const std::function<void()>& work);

}  // namespace crossref::harness
