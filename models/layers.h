// The part of a model that --layer selects.
#pragma once

#include <string>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::models {

/// For each node, whether it is in a module whose path a glob matches, or inside such a module. No globs
/// select every node. Throws InputError for a glob that selects none.
std::vector<bool> select_layers(const Graph& graph, const std::vector<std::string>& globs);

}  // namespace crossref::models
