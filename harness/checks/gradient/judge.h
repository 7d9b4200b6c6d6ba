// The accuracy rule for gradients. A backward pass is a chain of ops, each of which may round.
#pragma once

#include "harness/checks/checks.h"
#include "harness/checks/gradient/gradients.h"
#include "harness/torch/autograd/draws.h"

namespace crossref::harness {

/// One backward pass of the kernel, and the twin's for the same inputs.
struct GradientTrial {
  const Trial& forward;
  const std::vector<const ObservedTensor*>&
      results;  ///< One for each incoming gradient. Null where there is none.
  const std::vector<std::string>& leaves;
  const Incoming& incoming;
  const Gradients& got;
  const Gradients& want;
};

struct GradientVerdict {
  std::optional<Failure> failure;
  std::string unchecked;    ///< Why it shows nothing.
  bool eager_only = false;  ///< As in Result.
  bool shares_fault =
      false;  ///< Some gradient was left out, since the reference gets it as wrong in eager PyTorch.
};

GradientVerdict judge_gradients(const GradientTrial& trial, const Twin& twin, DrawCache& cache);

/// The least precise among the leaves and the results that take a gradient. A complex type counts as its
/// part.
DType coarsest_dtype(const std::vector<Array>& gradients, const Incoming& incoming);

}  // namespace crossref::harness
