// Pooling over fixed and adaptive windows. An index is a row-major position in its own channel.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

/// The values, and the index of the first maximum in each window. NaN is greater than any number.
/// All but `self` and `kernel_size` may be missing, as in the schema of a fused op.
Outputs max_pool2d(const Args& args);
Outputs max_pool2d_backward(const Args& args);
Outputs adaptive_max_pool3d(const Args& args);
Outputs adaptive_max_pool3d_backward(const Args& args);
Outputs adaptive_avg_pool3d(const Args& args);
Outputs adaptive_avg_pool2d(const Args& args);
Outputs avg_pool2d(const Args& args);

/// For Choice::settle: takes each of the kernel's indices that lies in its own window and selects its
/// maximum.
void settle_max_pool2d(const Args& args, const std::vector<Array>& got, Outputs& want);
void settle_adaptive_max_pool3d(const Args& args, const std::vector<Array>& got, Outputs& want);

/// The elements in the largest window of a valid call.
int64_t adaptive_pool3d_terms(const Args& args);
int64_t adaptive_pool2d_terms(const Args& args);
int64_t pool2d_terms(const Args& args);

/// The most gradients that a valid backward call adds into one element.
int64_t max_pool_backward_terms(const Args& args, int64_t spatial_dims);

}  // namespace crossref::reference
