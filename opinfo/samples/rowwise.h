// Samples that the ops along one dimension share: softmax, reductions, scans.
#pragma once

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

/// Sizes at and next to common vector, warp, tile and block widths.
const Shape& edge_widths();

/// Ordinary values, with a large one at the end of each row, so that a dropped tail stands out of the noise.
Fill heavy_tails(DType dtype, const Shape& sizes, double heavy);

/// Rows whose second half nearly cancels their first. Every partial sum is exact in float32 and large, so one
/// that a kernel rounds to a half type shows in the small total.
Fill cancelling(const Shape& sizes);

/// Makes an op's call from its input and the dimension that it works along.
using RowCall = std::function<Arguments(const TensorSpec& input, int64_t dim)>;

struct RowOptions {
  std::string input = "self";  ///< The input's name in the call.
  bool empty_rows = true;      ///< Whether rows of no elements are valid.
  double heavy = 9;  ///< A floating value that counts for much in a long row, but leaves the rest a share.
};

/// Every size, layout and kind of values, along the last dimension and along the others, and seeded mixes.
Generator rowwise(RowCall call, RowOptions options = {});

/// Rows that are masked throughout, at their start, or at their end.
Generator masked_rows(RowCall call);

/// For OpInfo::invalid.
Generator dim_out_of_range(RowCall call);

}  // namespace crossref::inline opinfo
