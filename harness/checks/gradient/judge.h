// The accuracy rule for gradients. A backward pass is a chain of ops, each of which may round.
#pragma once

#include "harness/checks/gradient/gradient_trial.h"
#include "harness/torch/autograd/draws.h"

namespace crossref::harness {

struct GradientVerdict {
  std::optional<Failure> failure;
  std::string unchecked;            ///< Why the comparison proves nothing, or "".
  bool eager_only = false;          ///< See Result::eager_only.
  bool approximates_sines = false;  ///< The gradients pass only with the allowance `approximate_sine`.
  bool shares_fault =
      false;  ///< A gradient was not compared, because in eager PyTorch the reference gets it equally wrong.
};

/// `seen` has the imprecise instructions of both passes.
GradientVerdict judge_gradients(const GradientTrial& trial, const Twin& twin, DrawCache& cache,
                                const Findings& seen);

/// The least precise dtype among the leaves and the results that take a gradient. A complex dtype counts as
/// the dtype of its real part.
DType coarsest_dtype(const std::vector<Array>& gradients, const Incoming& incoming);

}  // namespace crossref::harness
