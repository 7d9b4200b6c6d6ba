// Visits each node of a model with good inputs: those that it would have if every kernel before it were
// ideal.
#pragma once

#include <string>
#include <vector>

#include "models/model_runs.h"

namespace crossref::models {

struct NodeResult {
  std::size_t node = 0;
  Result result;
  bool overflows = false;  ///< Its true result does not fit its dtype.
  std::string side_file;   ///< If it failed, the content of the tensor file that its case names.
};

/// Runs every check on each of the candidate's nodes that gives or writes a tensor. It is one run of the
/// model. If `chosen` is not empty, it says for each node whether to check it.
std::vector<NodeResult> check_nodes(ModelRuns& model, const std::vector<bool>& chosen = {});

/// The first failure of the named nodes of a region, each on good inputs but all in this process, so that
/// what a kernel keeps from one call meets the next.
std::optional<Fault> check_in_turn(const ModelRuns& model, const Graph& region,
                                   const std::vector<std::string>& names, harness::Activity& activity);

/// The distinct calls of the candidate, one case a line.
std::string harvest(ModelRuns& model);

}  // namespace crossref::models
