// What the records of ops that make a tensor, or overwrite one, share.
#pragma once

#include "opinfo/forms.h"
#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// The arguments that give an op a result of these sizes, in the dtype under test.
using Sized = std::function<Arguments(const Sampler&, const Shape&)>;

/// A call with `size`, `dtype` and `rest`.
Sized by_size(Arguments rest = {});

/// A call with `self` and `rest`, for an op that does not read the values of `self`.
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

/// The layout that `memory_format` asks for. The default is that of `self`, or contiguous if there is no
/// `self`.
Layout requested_layout(const LayoutQuestion& question);

/// For an op that overwrites `self`: leaves out the samples in which its elements share memory.
Generator unexpanded_self(Generator samples);

/// For ops whose `out=` form takes `out` in place of `dtype` and the other tensor options.
FormRules factory_forms();

}  // namespace crossref::inline opinfo
