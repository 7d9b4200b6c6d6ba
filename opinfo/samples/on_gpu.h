// What the records share in saying how ATen's kernels for a GPU differ.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "opinfo/layout.h"
#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

using Refusal = std::function<std::string(const Args&)>;

/// For OnGpu::refuses. Arguments that the call lacks, as a functional form lacks `out`, do not count.
Refusal unless_contiguous(std::vector<std::string> names);

/// For the `out=` form of a reduction with two results, which one kernel writes at the same offsets.
Refusal unless_same_strides(std::string first, std::string second);

/// The layouts of `rule`, and on a GPU the contiguous one too.
LayoutRule or_contiguous_on_gpu(LayoutRule rule);

/// Whether an invalid call would be valid with other values in its tensors, such as indices within range. A
/// GPU can refuse such a call only by an assertion on the device, which costs the worker its context.
bool is_invalid_by_values(const Case& call, const Predict& predict);

}  // namespace crossref::inline opinfo
