// Ops that read elements by index or by mask, and searchsorted.
#pragma once

#include "reference/places.h"

namespace crossref::reference {

Outputs gather(const Args& args);
Outputs index_select(const Args& args);
Outputs take(const Args& args);
Outputs masked_select(const Args& args);
/// A NaN in `self` belongs after every number. A sequence that is not sorted, or has a NaN, is Undefined.
Outputs searchsorted(const Args& args);

/// For each element of `index`, the row-major index in `self` that it selects along `dim`, as in gather and
/// scatter.
Shape places_of_elements(const Args& args);

/// Selected slices of a tensor: their combined sizes, and the row-major index in the tensor of each element.
struct Slices {
  Shape sizes;
  Shape places;
};

/// The slices of a tensor of these sizes at each of `positions` along `dim`, as in index_select.
Slices slices_at(const Shape& sizes, int64_t dim, const Shape& positions);

/// The values of the argument `index`, which may have one dimension at most.
const Shape& index_vector(const Args& args);

/// `positions` in a dimension of that size, with the negative ones counted from its end.
Shape from_either_end(Shape positions, int64_t size);

/// Returns `self` broadcast with `mask`, and the row-major indices at which the mask is true.
std::pair<Array, Shape> masked_places(const Args& args);

}  // namespace crossref::reference
