// Rows of a table, alone or reduced in bags, and their gradients.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// The values of the argument `mode`.
enum BagMode : uint8_t { bag_sum, bag_mean, bag_max };

/// The arguments after `indices` bear only on the gradient.
Outputs embedding(const Args& args);
Outputs embedding_dense_backward(const Args& args);

/// The bags, each index's bag, each bag's size, and the row of each maximum. The last three are there for
/// every mode, but absent where kernels may leave them unset. Of equal maxima it names the first.
Outputs embedding_bag(const Args& args);
Outputs embedding_bag_dense_backward(const Args& args);
Outputs embedding_bag_per_sample_weights_backward(const Args& args);

/// The rows of `weight` in each bag of an embedding_bag() call, without padding.
std::vector<Shape> rows_in_bags(const Args& args);

}  // namespace crossref::reference
