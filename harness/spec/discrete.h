// Results that rounding noise can move by a whole step: quantised values, and the indices of a sort.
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

/// Leaves open each integer that the reference gives otherwise for inputs that differ by rounding noise.
void excuse_ties(const Formula& reference, const Accuracy& accuracy, const Args& args,
                 const std::vector<Array>& got, Outputs& want);

}  // namespace crossref
