// The input of the accuracy rule for gradients.
#pragma once

#include <string>
#include <vector>

#include "harness/checks/gradient/gradients.h"
#include "harness/checks/trial.h"

namespace crossref::harness {

/// One backward pass of the kernel, with the reference gradients for the same inputs.
struct GradientTrial {
  const Trial& forward;
  /// The forward result for each incoming gradient, or null where there is none.
  const std::vector<const ObservedTensor*>& results;
  const std::vector<std::string>& leaves;
  const Incoming& incoming;
  const Gradients& got;
  const Gradients& want;
};

}  // namespace crossref::harness
