// The search for a small failing case, and for the features that its failure needs.
#pragma once

#include <string>
#include <vector>

#include "harness/tools/shrink_oracle.h"

namespace crossref::harness {

/// Returns a smaller case that still shows the oracle's fault. `call` must show it and have its arguments
/// bound.
Case reduce(Oracle& oracle, Case call);

/// The conditions without each of which the fault is gone, such as "`weight` is channels-last".
std::vector<std::string> what_matters(Oracle& oracle, const Case& call);

/// The names of its tensors.
std::vector<std::string> tensor_names(const Case& call);

/// Simpler values for an argument that is no tensor, or an optional one. The simplest comes first.
std::vector<Value> plainer_values(const Parameter& parameter, const Value& value);

}  // namespace crossref::harness
