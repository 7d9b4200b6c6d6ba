// One forward and one backward pass through LibTorch's autograd.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <functional>
#include <string>
#include <vector>

#include "harness/checks/gradient/pass.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// Replaces the arguments on the stack with the returned values.
using Forward = std::function<void(torch::jit::Stack&)>;

/// Calls `pass`, which replaces the incoming gradients on the stack with those of the leaves.
using AroundBackward = std::function<void(torch::jit::Stack&, const Forward& pass)>;

/// Runs a forward pass under autograd. The tensors that it saves live as long as the results do.
torch::jit::Stack record_forward(const Schema& schema, torch::jit::Stack stack, const PassPlan& plan,
                                 const Forward& forward);

/// Returns the gradient of each leaf, or an undefined tensor if none reached it. `incoming` has an entry for
/// each result, which may be undefined. Throws whatever either pass throws, and `seen` then says how far they
/// got.
std::vector<at::Tensor> differentiate(const Schema& schema, torch::jit::Stack stack, const PassPlan& plan,
                                      const std::vector<at::Tensor>& incoming, const Forward& forward,
                                      Pass& seen, const AroundBackward& around = {});

}  // namespace crossref::harness
