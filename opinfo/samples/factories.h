// What the records of ops that make a tensor, or overwrite one, share.
#pragma once

#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// The arguments that give an op a result of these sizes, in the dtype under test.
using Sized = std::function<Arguments(const Sampler&, const Shape&)>;

/// `size` and `dtype`, and `rest`.
Sized by_size(Arguments rest = {});

/// `self`, and `rest`. For an op that reads none of its values.
Sized by_self(Arguments rest = {});

/// Sizes either side of vector widths and of the parallel grain, layouts, and seeded mixes.
Generator result_sizes(Sized call);

/// The call without `dtype`, and with the other options of a new tensor spelt out.
Generator tensor_options(Sized call);

/// Each `memory_format`, and another `dtype`, for an op that makes a tensor like `self`.
Generator like_options(Sized call);

/// For OpInfo::invalid.
Generator negative_size(Sized call);
Generator misfit_formats(Sized call);

/// By `memory_format`, and by default like `self` if there is one.
Layout requested_layout(const LayoutQuestion& question);

/// For an op that overwrites `self`: leaves out the samples in which its elements share memory.
Generator unexpanded_self(Generator samples);

/// As register_ops(), for ops whose `out=` form takes `out` in place of `dtype` and the other options.
bool register_factories(std::vector<OpInfo> records);

}  // namespace crossref::inline opinfo
