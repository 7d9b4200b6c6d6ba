// The accuracy rule for gradients. A backward pass is a chain of ops, each of which may round.
#pragma once

#include "harness/checks/gradient/gradient_trial.h"
#include "harness/torch/autograd/draws.h"

namespace crossref::harness {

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
