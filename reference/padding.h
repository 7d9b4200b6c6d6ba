// Padding ops. The padding list starts with the two sides of the last dimension, and a negative amount crops.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// What lies past an edge: the mirror image without the edge itself, copies of the edge, or the other end.
enum class PadMode : uint8_t { reflect, replicate, circular };

Outputs constant_pad(const Args& args);
Outputs circular_pad(const Args& args);

/// These reflect or replicate in the last `dims` dimensions.
Outputs edge_pad(const Args& args, PadMode mode, int64_t dims);
Outputs edge_pad_backward(const Args& args, PadMode mode, int64_t dims);

/// The most gradients that a valid backward call adds into one element.
int64_t edge_pad_backward_terms(const Args& args, PadMode mode, int64_t dims);

}  // namespace crossref::reference
