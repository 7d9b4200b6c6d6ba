// Tells a fault that needs several nodes from rounding that the model amplifies.
#pragma once

#include <optional>

#include "models/model_runs.h"
#include "models/search.h"

namespace crossref::models {

/// How a region's changed nodes did in their own checks.
struct Alone {
  bool trusted = true;  ///< No check of a node was skipped.
  std::vector<std::string> passed;
};

struct RegionTrial {
  Trace trace;                 ///< The whole model's, with the region run in float64.
  std::optional<Fault> fault;  ///< What is wrong with the region by itself.
  std::string file;            ///< The region as a model with its real inputs.
};

/// Runs the model in these ways, and on the way tries the nodes in `range` as a model of their own: as the
/// candidate, in float64, in eager, and one at a time. Errors that the nodes have one at a time are allowed
/// only if they are trusted.
RegionTrial try_region(ModelRuns& model, const Ways& ways, Range range, const Alone& alone);

}  // namespace crossref::models
