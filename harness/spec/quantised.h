// Results in float8 or a small integer type. They must be the reference, correctly rounded, but where that
// lies within rounding noise of a boundary, either neighbour is right.
#pragma once

#include <functional>

#include "opinfo/spec/spec.h"

namespace crossref {

/// By the rule, or else if the type has 8 bits.
bool is_quantised(const ResultRule& rule, DType dtype);

/// Rounds to the nearest, ties to even, and saturates.
void quantise(Output& output, DType dtype);

/// Takes the kernel's element wherever the reference gives it too, for inputs that differ by rounding noise.
Choice rounding_boundaries(Formula reference, const Accuracy& accuracy,
                           std::function<bool(const Output&, std::size_t index)> applies);

}  // namespace crossref
