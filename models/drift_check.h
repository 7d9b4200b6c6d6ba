// The verdict on a model's float64 results, against those of a stored run.
#pragma once

#include <vector>

#include "models/model_runs.h"

namespace crossref::models {

/// Adds a failure if an output has moved by more than its limit. Throws InputError if the stored run cannot
/// tell. `results` has those of the nodes, after a bisection.
void check_drift(const ModelRuns& model, const OutputsVerdict& verdict, std::vector<Result>& results,
                 ModelReport& report);

}  // namespace crossref::models
