// What the accuracy rule for gradients is given.
#pragma once

#include <string>
#include <vector>

#include "harness/checks/gradient/gradients.h"
#include "harness/checks/trial.h"

namespace crossref::harness {

/// One backward pass of the kernel, and the twin's for the same inputs.
struct GradientTrial {
  const Trial& forward;
  /// One for each incoming gradient. Null where there is none.
  const std::vector<const ObservedTensor*>& results;
  const std::vector<std::string>& leaves;
  const Incoming& incoming;
  const Gradients& got;
  const Gradients& want;
};

}  // namespace crossref::harness
