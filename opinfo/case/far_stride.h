// Tests offsets beyond 2^31 cheaply, with a small tensor that has one very large stride. Only the slices
// along that dimension are touched. The memory between them is mapped but never used.
#pragma once

#include <optional>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

struct FarSlices {
  std::size_t dim = 0;
  int64_t count = 0;
  int64_t stride = 0;
  int64_t length = 0;  ///< The storage elements that one slice spans, plus a margin after it.
};

/// Returns the tensor's slices, or nullopt if it is not a small tensor with one very large stride.
std::optional<FarSlices> far_slices(const TensorSpec& tensor);

/// Gives the tensor a stride in `dim` that fits in an int32 while the offset of its last slice does not.
/// Returns nullopt if its shape does not allow that.
std::optional<TensorSpec> with_far_stride(TensorSpec tensor, std::size_t dim);

}  // namespace crossref::inline opinfo
