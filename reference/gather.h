// Reading the elements that an index or a mask names, and finding where values belong.
#pragma once

#include "reference/places.h"

namespace crossref::reference {

Outputs gather(const Args& args);
Outputs index_select(const Args& args);
Outputs take(const Args& args);
Outputs masked_select(const Args& args);
/// A NaN in `self` belongs after every number. A sequence that is not sorted, or has a NaN, is Undefined.
Outputs searchsorted(const Args& args);

/// The place in `self` that each element of `index` names along `dim`, as in gather and scatter.
Shape places_of_elements(const Args& args);

/// Slices of a tensor, side by side.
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

/// `self` broadcast with `mask`, and its places where that is true.
std::pair<Array, Shape> masked_places(const Args& args);

}  // namespace crossref::reference
