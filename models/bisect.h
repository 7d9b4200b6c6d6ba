// Finds the nodes that make a model fail. docs/models.md gives the method.
#pragma once

#include <vector>

#include "models/model_runs.h"

namespace crossref::models {

/// Fills in the culprits, the errors node by node and the notes, and saves each culprit's values. Returns the
/// results of the nodes.
std::vector<Result> bisect(ModelRuns& model, const Trace& candidate, ModelReport& report);

}  // namespace crossref::models
