// Which of a graph's inputs its nodes write: directly, through a view, or as an item of a list.
#pragma once

#include <set>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::models {

/// The outputs that give the final content of each input that is written. An input is any value that no node
/// makes.
std::vector<Graph::Output> written_inputs(const Graph& graph);

/// The inputs that no node may write, and their views.
std::set<std::size_t> read_only_values(const Graph& graph);

}  // namespace crossref::models
