// The error node by node, from the sketches of three runs.
#pragma once

#include <optional>
#include <vector>

#include "harness/model/study.h"

namespace crossref {

/// One for each node, without its status.
std::vector<NodeError> node_errors(const Study& study, const Trace& candidate);

/// "The error grows most at ...", or nothing if it grows nowhere much.
std::string describe_growth(std::vector<NodeError> errors);

/// The first node whose float64 result is not that of the stored run, and how far it has moved, relative to
/// its size. Nothing without a stored run, or if that has not moved any output past its limit.
std::optional<std::pair<std::size_t, double>> first_drift(const Study& study, const Verdict& verdict);

}  // namespace crossref
