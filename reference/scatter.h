// Scatter ops, which write or reduce values into the elements that an index or a mask selects. Each op only
// lists its updates, and applied() carries them out.
#pragma once

#include "reference/places.h"

namespace crossref::reference {

enum class ScatterReduction : uint8_t { replace, sum, prod, mean, amax, amin };

/// Element `i` of `values` goes to element `places[i]` of `base`. The arrays must have the same dtype.
struct Updates {
  Array base;
  Shape places;
  Array values;
  ScatterReduction reduction = ScatterReduction::replace;
  /// Whether an updated element's old value is part of the reduction, as with include_self.
  bool includes_base = true;

  /// The largest number of terms in one element of the result.
  [[nodiscard]] int64_t most_terms() const;
};

/// Applies the updates. An element that is overwritten with several different values may hold any value.
Output applied(const Updates& updates);

/// Tightens the result of applied(): an element that is overwritten several times must hold one of the values
/// that were written to it. If the kernel's value in `got` is one of them, it becomes the expected value.
void settle_replacements(const Updates& updates, const Array& got, Output& want);

using ListUpdates = Updates (*)(const Args&);

namespace updates {

/// Covers the `src` and `value` overloads, with `reduce` and `include_self` if the op has them.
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
