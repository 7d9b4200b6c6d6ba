// Results that rounding noise can move by a whole step, as quantised values.
#pragma once

#include <functional>

#include "opinfo/spec/spec.h"

namespace crossref::harness {

/// By the rule, or else if the type has 8 bits.
bool is_quantised(const ResultRule& rule, DType dtype);

/// Rounds to the nearest, ties to even, and saturates.
void quantise(Output& output, DType dtype);

/// Takes the kernel's element wherever the reference gives it too, for inputs that differ by rounding noise.
Tolerance rounding_boundaries(Formula reference, const Accuracy& accuracy,
                              std::function<bool(const Output&, std::size_t index)> applies);

/// Takes each element of the kernel's that lies between the reference's and that of a draw, in the outputs
/// for which `got` is not null. An odd draw is the opposite of the one before.
void accept_crossings(const std::function<Outputs(int draw)>& moved, const std::vector<const Array*>& got,
                      Outputs& want);

}  // namespace crossref::harness
