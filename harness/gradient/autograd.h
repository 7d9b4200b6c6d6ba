// One forward and one backward pass through LibTorch's autograd.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <functional>
#include <string>
#include <vector>

#include "opinfo/schema.h"

namespace crossref {

struct Pass {
  std::vector<at::Tensor> gradients;  ///< One for each leaf. It is undefined if none reached the leaf.
  std::vector<bool> used;             ///< For each incoming gradient, whether its result takes one.
  /// Autograd saw only copies and views, or an op without a formula. A kernel on raw pointers looks so.
  bool is_blind = false;
};

/// `leaves` names tensor arguments. `incoming` has an entry for each result, with lists flattened, and may be
/// undefined. `forward` replaces the arguments on the stack with the results. Throws what either pass throws.
Pass differentiate(const Schema& schema, torch::jit::Stack stack, const std::vector<std::string>& leaves,
                   const std::vector<at::Tensor>& incoming,
                   const std::function<void(torch::jit::Stack&)>& forward);

}  // namespace crossref
