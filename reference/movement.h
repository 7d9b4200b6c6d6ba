// Ops that copy, convert, rearrange or find elements, and compute nothing.
#pragma once

#include <optional>

#include "reference/formula.h"

namespace crossref::reference {

/// Rounds once, whatever the two dtypes.
Outputs to_copy(const Args& args);
Outputs clone(const Args& args);
Outputs copy(const Args& args);
Outputs cat(const Args& args);
Outputs stack(const Args& args);
Outputs index(const Args& args);
Outputs nonzero(const Args& args);
Outputs permute(const Args& args);
Outputs view(const Args& args);

/// How index() lays out its result: the dimensions of `self` that are not indexed, with the indices'
/// broadcast dimensions inserted among them.
struct IndexPlan {
  std::vector<Array> indices;  ///< Integer indices. A mask gives one for each of its dimensions.
  Shape indexed;               ///< The dimension of `self` that each one selects along.
  Shape kept;                  ///< The other dimensions of `self`.
  Shape index_sizes;           ///< The sizes that the indices broadcast to.
  int64_t position = 0;        ///< How many kept dimensions come before the indices' dimensions.

  /// For each dimension of the result, its entry in `of_self` or in `of_indices`.
  [[nodiscard]] Shape arranged(const Shape& of_self, const Shape& of_indices) const;
  /// For each element of the result, its row-major index in a `self` of these sizes. Throws as index() does.
  [[nodiscard]] Shape places(const Shape& of_self) const;
};

/// Throws as index() does, but reads no integer index.
IndexPlan plan_index(const Args& args);

/// The strides under which `new_sizes` address the same elements in the same order, if there are any.
/// Both sizes must have the same product.
std::optional<Shape> view_strides(const Shape& sizes, const Shape& strides, const Shape& new_sizes);

}  // namespace crossref::reference
