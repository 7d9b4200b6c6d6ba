// Follows a tensor's memory through the ops that a forward pass calls.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <functional>
#include <vector>

namespace crossref::harness {

/// For each source, whether ops carry its values into a tensor that `work` returns. Raw pointer access is not
/// seen.
std::vector<bool> trace_values(const std::vector<at::Tensor>& sources,
                               const std::function<torch::jit::Stack()>& work);

/// Runs `work`, in which each op that reads the memory of `written` gets a copy. What autograd saves then
/// survives a later write.
void read_copies_of(const std::vector<at::Tensor>& written, const std::function<void()>& work);

}  // namespace crossref::harness
