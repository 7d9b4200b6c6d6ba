// Helpers for ops that rearrange every plane of a tensor in the same way, such as padding, and for their
// gradients. A plane is a slice over the trailing, spatial dimensions.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

/// A special position or coordinate, which means that the element has no source.
inline constexpr int64_t outside_plane = -1;

/// Where each element of a result's plane comes from.
struct PlaneMap {
  int64_t source_size = 0;  ///< The elements in a plane of the source.
  Shape positions;          ///< Row-major in that plane, or `outside_plane`.
};

/// The positions, in a plane of these sizes, of every combination of one coordinate from each list.
Shape plane_positions(const Shape& sizes, const std::vector<Shape>& coordinates);

/// Copies elements of `source` into `result`, and leaves those without a source as they are.
void gather_planes(const Array& source, const PlaneMap& map, Array& result);

/// The transpose of gather_planes(): adds each element of `terms` to its source in `sums`. Bools combine by
/// `or`.
void scatter_planes(const Array& terms, const PlaneMap& map, Array& sums);

/// The largest number of elements that share one source, and at least 1.
int64_t most_copies(const PlaneMap& map);

}  // namespace crossref::reference
