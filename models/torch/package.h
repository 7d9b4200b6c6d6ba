// An AOTInductor package as the candidate.
#pragma once

#include <string>
#include <vector>

#include "base/array.h"
#include "opinfo/graph/graph.h"

namespace crossref::models {

/// What the package returns for the graph's inputs. This runs the package's code. Throws InputError if it
/// does not load, and whatever it raises.
std::vector<Array> run_package(const std::string& path, const Graph& graph);

}  // namespace crossref::models
