// embedding and embedding_bag, and their gradients.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// The values of the argument `mode`.
enum BagMode : uint8_t { bag_sum, bag_mean, bag_max };

/// The arguments after `indices` affect only the gradient.
Outputs embedding(const Args& args);
Outputs embedding_dense_backward(const Args& args);

/// Returns output, offset2bag, bag_size and max_indices. The last three are marked absent in the modes in
/// which kernels may leave them unset. Among equal maxima, the first is chosen.
Outputs embedding_bag(const Args& args);
Outputs embedding_bag_dense_backward(const Args& args);
Outputs embedding_bag_per_sample_weights_backward(const Args& args);

/// The rows of `weight` in each bag of an embedding_bag() call, without padding.
std::vector<Shape> rows_in_bags(const Args& args);

}  // namespace crossref::reference
