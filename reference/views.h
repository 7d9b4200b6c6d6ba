// View ops, and ops that read or change a tensor's sizes, strides and storage offset.
#pragma once

#include "reference/places.h"

namespace crossref::reference {

/// Computes a view's geometry from that of `self`. Applied to a contiguous geometry, it locates the view's
/// values in an Array. Applied to the input's actual geometry, it gives the expected strides.
using View = Geometry (*)(const Args& args, Geometry self);

namespace views {

Geometry alias(const Args& args, Geometry self);
Geometry diagonal(const Args& args, Geometry self);
Geometry expand(const Args& args, Geometry self);
Geometry select(const Args& args, Geometry self);
Geometry slice(const Args& args, Geometry self);
/// `dim` is one dimension or a list. If the op has no `dim`, every dimension of size 1 is removed.
Geometry squeeze(const Args& args, Geometry self);
Geometry transpose(const Args& args, Geometry self);
Geometry unfold(const Args& args, Geometry self);
Geometry unsqueeze(const Args& args, Geometry self);

/// Each window of `size` elements that starts at a multiple of `step`, along a new last dimension.
Geometry windows(Geometry self, int64_t dim, int64_t size, int64_t step);

}  // namespace views

/// The formula of a view.
Formula viewed(View view);
/// The formula of an op such as slice_scatter, which returns `self` with that view of it replaced by `src`.
Formula view_replaced(View view);

Outputs split_with_sizes(const Args& args);

// The storage is assumed to end at the last element of `self`. Elements in the gaps of `self` may hold any
// value.
Outputs as_strided(const Args& args);
Outputs resize(const Args& args);
Geometry resized(const Args& args);

Outputs local_scalar_dense(const Args& args);
Outputs sym_is_contiguous(const Args& args);
Outputs sym_numel(const Args& args);
Outputs sym_size(const Args& args);
Outputs sym_storage_offset(const Args& args);
Outputs sym_stride(const Args& args);

/// The `memory_format` argument, which must suit that many dimensions, or `otherwise` if it is None.
std::string memory_format(const Args& args, int64_t rank, const std::string& otherwise);

/// Converts `dims` to non-negative dimensions. Throws Invalid if one is out of range or repeated.
Shape distinct_dims(Shape dims, int64_t rank);

}  // namespace crossref::reference
