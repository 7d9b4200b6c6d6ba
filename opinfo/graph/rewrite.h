// Rewrites of a graph. None changes the caller's graph: each works on a deep clone. All except cut() keep the
// indices of the values.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::inline opinfo {

/// Gives each symbol the value that the inputs' sizes imply, or else its hint, and folds the expressions that
/// become constant. Throws an InputError that mentions `origin` if an input does not fit the model.
Graph specialised(Graph graph, const std::string& origin);

/// Casts everything that has the model's dtype to `dtype`. The old dtype's largest number, which models use
/// in masks, becomes that of the new dtype. The parts of a float32 graph that the model converts to float32
/// itself are not cast, which may add nodes and values (see mixed_precision.h).
Graph cast(Graph graph, DType dtype);

/// Runs everything in float64. Inputs and weights are first rounded to their dtypes in the original graph.
Graph in_float64(Graph graph);

/// Like `model.to(memory_format=...)`, but it converts the inputs too. All other values lose their expected
/// strides, except those in `kept`, which stay as they are.
Graph in_memory_format(Graph graph, const std::string& format, std::set<std::size_t> kept = {});

/// Stops requiring attention outputs to be contiguous. ATen returns a contiguous result on its unfused path,
/// as for a mask that needs a gradient, and otherwise follows the query's layout. A graph does not record
/// which path was taken.
Graph with_free_attention_layouts(Graph graph);

/// Lets every node choose its output strides. This is for running a model on a device other than the one that
/// it was exported for.
Graph with_own_layouts(Graph graph);

/// For each result that is too small to judge or is not floating, adds the nearest large floating tensors
/// upstream of it as outputs.
Graph with_probes(Graph graph, int64_t least_elements);

/// The nearest floating values upstream of `value` that have at least `least_elements` elements.
std::vector<std::size_t> probes_of(const Graph& graph, std::size_t value, int64_t least_elements);

struct Region {
  Graph graph;
  std::vector<std::size_t> inputs;  ///< The indices of the region's inputs in the whole graph.
  /// The indices, in the whole graph, of its values that are used after it.
  std::vector<std::size_t> outputs;
};

/// Extracts the nodes in [begin, end) as a graph. Its inputs have no data.
Region cut(const Graph& graph, std::size_t begin, std::size_t end);

}  // namespace crossref::inline opinfo
