// A model's call of an op as a case: with its real values, or with fills that are like them.
#pragma once

#include <string>

#include "harness/cases/inputs.h"
#include "opinfo/graph/graph.h"

namespace crossref::harness {

/// The node's call, and what the model promises of its results. Its tensors have no values yet.
Case case_of(const Graph& graph, const Node& node, const Inputs& inputs);

struct SavedCase {
  Case call;
  std::string side_file;  ///< The content of the safetensors file that it names, if it names one.
};

/// Tensors of up to `most_inline` elements stand in the case itself.
SavedCase with_real_values(Case call, const Inputs& inputs, int64_t most_inline = 4096);

/// Each tensor gets a fill of the same range and spread, or a few values of its own.
Case with_similar_values(Case call, const Inputs& inputs);

}  // namespace crossref::harness
