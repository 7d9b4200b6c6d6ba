// Offsets past 2^31 at no cost: a small tensor with one very large stride. Only the slices along that
// dimension are ever touched, and the memory between them is merely mapped.
#pragma once

#include <optional>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

struct FarSlices {
  std::size_t dim = 0;
  int64_t count = 0;
  int64_t stride = 0;
  int64_t length = 0;  ///< The elements of storage in each slice, and a margin after them.
};

/// Nothing unless the tensor is of that kind.
std::optional<FarSlices> far_slices(const TensorSpec& tensor);

/// The tensor with a stride in `dim` that fits an int32, while the offset of its last slice does not. Nothing
/// if its shape leaves no room for that.
std::optional<TensorSpec> with_far_stride(TensorSpec tensor, std::size_t dim);

}  // namespace crossref::inline opinfo
