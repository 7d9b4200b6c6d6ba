// Runs and records the module that Python holds, for `bisect()` of a live module.
#pragma once

#include <string>
#include <vector>

#include "base/array.h"
#include "harness/backends/backend.h"
#include "opinfo/graph/graph.h"
#include "reports/results/findings.h"

namespace crossref::models {

struct LiveStep {
  Graph graph;  ///< Its outputs are the module's results and gradients, and the tensors that it has written.
  std::string manifest;  ///< What Python must know of the eager step in order to compare another with it.
};

/// The ops that one step of the module runs. `stage` is "eager", which needs no manifest, or "dynamo" for the
/// code that Dynamo has traced.
LiveStep record_live_step(const std::string& stage, const std::string& manifest);

/// The values of the recording's outputs when the module runs at that stage, which may be "eager". The
/// findings get the device's faults, and writes to tensors that the eager step left alone.
std::vector<Array> run_live(harness::Backend& backend, const std::string& stage, const std::string& manifest,
                            Findings& findings);

}  // namespace crossref::models
