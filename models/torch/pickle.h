// Reads the tensors that torch.save wrote.
#pragma once

#include <cstddef>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::models {

/// The tensors in what torch.save wrote, in order. Nothing if LibTorch's own reader, which knows only data
/// and calls no function that a file names, cannot read it.
std::vector<TensorData> unpickle_tensors(const std::vector<std::byte>& file);

}  // namespace crossref::models
