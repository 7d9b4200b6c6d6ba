// The accuracy rule for gradients. A backward pass is a chain of ops, each of which may round.
#pragma once

#include "harness/checks.h"
#include "harness/gradient/gradients.h"

namespace crossref {

struct GradientVerdict {
  std::optional<Failure> failure;
  std::string unchecked;  ///< Why it shows nothing.
};

/// Holds `got` to `want`, which `twin` gives for the trial's inputs and `incoming`.
GradientVerdict judge_gradients(const Trial& trial, const std::vector<std::string>& leaves, const Twin& twin,
                                const Incoming& incoming, const Gradients& got, const Gradients& want);

/// The least precise among the leaves and the results that take a gradient. A complex type counts as its
/// part.
DType coarsest_dtype(const std::vector<Array>& gradients, const Incoming& incoming);

}  // namespace crossref
