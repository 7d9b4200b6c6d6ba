// Custom ops that widely used libraries put into exported models, and that compute what an ATen op does.
#pragma once

#include <string>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::models::pt2 {

/// If the node calls such an op and the op is registered, the ATen op becomes its reference. If it is not
/// registered, the node and its arguments become a call of the ATen op, and `notes` says so. Any other node
/// is left alone. Throws Refusal if the ATen op cannot take the call.
void adopt_known_op(Node& node, Operands& given, const Graph& graph, std::vector<std::string>& notes);

}  // namespace crossref::models::pt2
