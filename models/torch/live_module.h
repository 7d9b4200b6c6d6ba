// Runs and records the module that Python holds, for `bisect()` of a live module.
#pragma once

#include <string>
#include <vector>

#include "base/array.h"
#include "opinfo/graph/graph.h"

namespace crossref::models {

/// The ops that one step of the module runs. `how` is "eager", or "dynamo" for the code that Dynamo has
/// traced.
Graph record_live_step(const std::string& how);

/// The module's results when it is compiled with the settings that are applied.
std::vector<Array> run_live();

}  // namespace crossref::models
