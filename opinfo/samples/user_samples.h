// Samples for the faults that users' kernels have and ATen's do not: a fast path that trusts alignment, an
// int32 offset, and state that outlives a call.
#pragma once

#include <functional>
#include <string>

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

/// Whether the kernel is meant to take that tensor in that layout.
using TakesLayout = std::function<bool(const std::string& name, const TensorSpec& arranged)>;

/// Each tensor in turn with gaps and an offset that keep its rows aligned, as in a slice of a fused
/// projection.
void add_aligned_gaps(Sampler& s, const std::string& tag, const Arguments& args, const TakesLayout& takes);

/// Each dimension of each tensor in turn with a stride that takes its offsets past 2^31.
void add_far_strides(Sampler& s, const std::string& tag, const Arguments& args, const TakesLayout& takes);

/// The call after one in which its tensors held other values: all of them, and each by itself.
void add_refills(Sampler& s, const std::string& tag, const Arguments& args);

}  // namespace crossref::inline opinfo
