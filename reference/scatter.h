// Writing or reducing values into the elements that an index or a mask names. Each op only lists its updates,
// and one formula applies them.
#pragma once

#include "reference/places.h"

namespace crossref::reference {

enum class ScatterReduction : uint8_t { replace, sum, prod, mean, amax, amin };

/// Element `i` of `values` goes to element `places[i]` of `base`. Both arrays have one dtype.
struct Updates {
  Array base;
  Shape places;
  Array values;
  ScatterReduction reduction = ScatterReduction::replace;
  bool includes_base = true;  ///< Whether an element that gets updates takes part in their reduction.

  /// The most terms that one element of the result has.
  [[nodiscard]] int64_t most_terms() const;
};

/// An element that is replaced by several different values is left open.
Output applied(const Updates& updates);

/// Closes the elements that applied() left open: each must be one of its values, and is that of `got` if
/// that is one.
void settle_replacements(const Updates& updates, const Array& got, Output& want);

using ListUpdates = Updates (*)(const Args&);

namespace updates {

/// For `src` or `value`, and with `reduce` and `include_self` if the op has them.
Updates scatter(const Args& args);
Updates scatter_add(const Args& args);
Updates index_put(const Args& args);
Updates index_add(const Args& args);
Updates index_reduce(const Args& args);
Updates index_copy(const Args& args);
Updates index_fill(const Args& args);
Updates masked_scatter(const Args& args);
Updates unfold_backward(const Args& args);

}  // namespace updates
}  // namespace crossref::reference
