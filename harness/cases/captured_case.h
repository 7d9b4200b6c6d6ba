// Turns a model's call of an op into a case, either with its real values or with fills that resemble them.
#pragma once

#include <string>

#include "harness/cases/inputs.h"
#include "opinfo/graph/graph.h"

namespace crossref::harness {

/// The node's call, with the sizes, dtypes and strides that the model expects of its results. The tensors
/// have no values yet.
Case case_of(const Graph& graph, const Node& node, const Inputs& inputs);

struct SavedCase {
  Case call;
  std::string side_file;  ///< The content of the safetensors file that the case refers to, if any.
};

/// Stores the real values: in the case itself for tensors of up to `most_inline` elements, else in a side
/// file.
SavedCase with_real_values(Case call, const Inputs& inputs, int64_t most_inline = 4096);

/// Gives each tensor a fill with the same range and spread, or its real values if there are few.
Case with_similar_values(Case call, const Inputs& inputs);

}  // namespace crossref::harness
