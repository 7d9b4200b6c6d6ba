// From a model's file and the user's flags to the graphs that are run.
#pragma once

#include <string>
#include <vector>

#include "harness/backends/backend.h"
#include "models/model_job.h"
#include "opinfo/graph/graph.h"

namespace crossref::models {

/// All three have the same nodes, in the same order, and the same values.
struct Graphs {
  Graph baseline;
  Graph candidate;
  Graph reference;
  std::vector<std::string> changes;  ///< How the candidate differs from the baseline. Empty if it does not.
  std::vector<bool> changed;         ///< For each node, whether the candidate runs it in another way.
  std::vector<bool> other_kernel;    ///< For each node, whether it is replaced or on another backend.
  std::vector<std::string> notes;
};

/// Throws InputError.
Graphs prepare_graphs(const ModelJob& job, const harness::Backend& backend);

}  // namespace crossref::models
