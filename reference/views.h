// Views, and ops that read or change how a tensor lies in its storage.
#pragma once

#include "reference/places.h"

namespace crossref::reference {

/// Gives the geometry of a view from that of `self`. On a dense one it finds the values, and on the real one
/// the strides.
using View = Geometry (*)(const Args& args, Geometry self);

namespace views {

Geometry alias(const Args& args, Geometry self);
Geometry diagonal(const Args& args, Geometry self);
Geometry expand(const Args& args, Geometry self);
Geometry select(const Args& args, Geometry self);
Geometry slice(const Args& args, Geometry self);
/// `dim` is one dimension or a list. Without that argument, it takes them all.
Geometry squeeze(const Args& args, Geometry self);
Geometry transpose(const Args& args, Geometry self);
Geometry unfold(const Args& args, Geometry self);
Geometry unsqueeze(const Args& args, Geometry self);

/// Each window of `size` elements that starts at a multiple of `step`, along a new last dimension.
Geometry windows(Geometry self, int64_t dim, int64_t size, int64_t step);

}  // namespace views

/// The formula of a view.
Formula viewed(View view);
/// The formula that gives `self` with `src` in place of that view of it.
Formula view_replaced(View view);

Outputs split_with_sizes(const Args& args);

// The storage is taken to end with the last element of `self`, and its other elements are left open.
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

/// The dimensions in `dims`, counted from the front. None may be there twice.
Shape distinct_dims(Shape dims, int64_t rank);

}  // namespace crossref::reference
