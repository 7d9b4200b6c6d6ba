// Pooling over fixed, adaptive and fractional windows in the last `dims` dimensions, of which there are one
// to three. An index is a row-major position in its own channel.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

/// The values, and the index of the first maximum in each window. NaN is greater than any number.
/// All but `self` and `kernel_size` may be missing, as in the schema of a fused op.
Outputs max_pool(const Args& args, int64_t dims);
Outputs max_pool_backward(const Args& args, int64_t dims);
Outputs adaptive_max_pool(const Args& args, int64_t dims);
Outputs adaptive_max_pool_backward(const Args& args, int64_t dims);
Outputs fractional_max_pool(const Args& args, int64_t dims);
Outputs fractional_max_pool_backward(const Args& args, int64_t dims);
Outputs max_unpool(const Args& args, int64_t dims);

/// In int64, each quotient is truncated towards zero.
Outputs avg_pool(const Args& args, int64_t dims);
Outputs avg_pool_backward(const Args& args, int64_t dims);
Outputs adaptive_avg_pool(const Args& args, int64_t dims);
Outputs adaptive_avg_pool_backward(const Args& args, int64_t dims);

/// For Choice::settle, with any kind of max pool: accepts each index that lies in its own window and selects
/// a maximum.
void settle_max_pool(const Args& args, int64_t dims, const std::vector<Array>& got, Outputs& want);

/// The elements in the largest window of a valid call, fixed or adaptive.
int64_t pool_terms(const Args& args, int64_t dims);

/// The most gradients that a valid backward call adds into one element.
int64_t max_pool_backward_terms(const Args& args, int64_t dims);
int64_t avg_pool_backward_terms(const Args& args, int64_t dims);

}  // namespace crossref::reference
