// Rewrites of a graph. Each takes its graph by value, and so works on a deep clone. All but cut() keep the
// numbers of the values.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::inline opinfo {

/// Gives each symbol the value that the inputs' sizes, or else its hint, decide, and folds what is then
/// known. Throws InputError, which names `origin`, if an input does not fit the model.
Graph specialised(Graph graph, const std::string& origin);

/// Whatever has the model's own dtype gets this one, and the largest number of the old type, with which
/// models mask, becomes that of the new one. A graph in float32 does not tell `x.float()` from
/// `x.to(y.dtype)`, so both are cast, and only the source line decides `Node::may_be_wider`.
Graph cast(Graph graph, DType dtype);

/// Everything in float64, on the inputs and weights as the graph rounds them.
Graph in_float64(Graph graph);

/// As `model.to(memory_format=...)`, on its inputs too. No other strides are promised then, but for
/// the values in `kept`, which stay as they are.
Graph in_memory_format(Graph graph, const std::string& format, std::set<std::size_t> kept = {});

/// ATen's attention gives a contiguous result where it takes its unfused path, as for a mask that needs a
/// gradient, and else one laid out as the query. No graph says which it took, so the first is no promise.
Graph with_open_attention_layouts(Graph graph);

/// For another device than the model was exported for, whose kernels may choose other strides.
Graph with_own_layouts(Graph graph);

/// Adds, for each result that is too small or not floating, the nearest larger tensors before it.
Graph with_probes(Graph graph, int64_t least_elements);

/// The nearest floating values before this one that have enough elements.
std::vector<std::size_t> probes_of(const Graph& graph, std::size_t value, int64_t least_elements);

struct Region {
  Graph graph;
  std::vector<std::size_t> inputs;   ///< The whole graph's numbers for the region's inputs,
  std::vector<std::size_t> outputs;  ///< and for what is used after it.
};

/// The nodes from `begin` up to `end` as a graph. Its inputs have no data.
Region cut(const Graph& graph, std::size_t begin, std::size_t end);

}  // namespace crossref::inline opinfo
