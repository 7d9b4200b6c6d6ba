// Models in files: what torch.export.save writes, and recordings, which have the same layout.
// docs/models.md lists what is read and what is refused.
#pragma once

#include <string>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::models {

struct Model {
  Graph graph;                     ///< Each input has its data. Its symbols are still open.
  std::vector<std::string> notes;  ///< What the user should know of how it was read.
};

/// `inputs` is a safetensors file that holds some or all of the model's inputs, or is empty. Throws
/// InputError.
Model read_model(const std::string& path, const std::string& inputs = "");

/// The content of a file that read_model() takes. The graph has no open symbols, and each input has its data.
std::string write_model(const Graph& graph);

}  // namespace crossref::models
