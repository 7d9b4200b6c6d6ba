// Finds the parts of a float32 graph that the model would run in float32 even if it were cast to a half type.
//
// The graph does not say. In float32, `x.float()` and `x.to(y.dtype)` are the same call, and both return `x`
// itself, so torch.export lets every later use of `x` read the conversion's result. The evidence that remains
// is each node's source line and module, and the shape of the graph around a conversion.
#pragma once

#include <set>

#include "opinfo/graph/graph.h"

namespace crossref::inline opinfo {

/// Returns the values that stay in float32 when all others of that dtype are cast. It points each use of a
/// conversion's result at the tensor that the model means, and adds a conversion, with a new value, wherever
/// an op that needs one dtype would get both.
std::set<std::size_t> separate_float32_parts(Graph& graph);

}  // namespace crossref::inline opinfo
