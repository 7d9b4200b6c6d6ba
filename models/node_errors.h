// The error node by node, from the sketches of three runs.
#pragma once

#include <vector>

#include "models/model_runs.h"

namespace crossref::models {

/// One for each node, without its status.
std::vector<NodeError> node_errors(const ModelRuns& model, const Trace& candidate);

/// "The error grows most at ...", or nothing if it grows nowhere much.
std::string describe_growth(std::vector<NodeError> errors);

}  // namespace crossref::models
