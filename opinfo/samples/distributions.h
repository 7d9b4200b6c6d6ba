// The distributions that the ops of reference/random.h must draw from.
#pragma once

#include "opinfo/op_info.h"

namespace crossref::inline opinfo::distribution {

/// On [`from`, `to`), or without them [0, 1). Each part of a complex number is a draw.
Randomness uniform();

/// With `mean` and `std`, or without them 0 and 1. The parts of a complex number share the variance.
Randomness normal();

Randomness exponential();

/// On the whole numbers from `low` up to but not including `high`.
Randomness integers();

Randomness permutation();
Randomness bernoulli();
Randomness multinomial();

/// The distribution of dropout's mask, which is its second output.
Randomness dropout_mask();

/// Computes the expected first output of dropout from the mask that the kernel drew.
Choice dropped_by_mask();

}  // namespace crossref::inline opinfo::distribution
