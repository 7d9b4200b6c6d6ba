#include "opinfo/case/far_stride.h"

#include <algorithm>

namespace crossref::inline opinfo {

std::optional<FarSlices> far_slices(const TensorSpec& tensor) {
  constexpr int64_t margin = 128;
  constexpr int64_t most_slices = 256;
  constexpr int64_t least_stride = int64_t{1} << 23;
  if (!tensor.strides || tensor.strides->empty() || !tensor.view_of.empty()) return std::nullopt;
  const std::size_t dim = std::ranges::max_element(*tensor.strides) - tensor.strides->begin();
  const int64_t count = tensor.sizes[dim];
  const int64_t stride = (*tensor.strides)[dim];
  if (stride < least_stride || count < 2 || count > most_slices || numel(tensor.sizes) == 0 ||
      tensor.storage_elements() > int64_t{1} << 33)
    return std::nullopt;
  TensorSpec slice{.sizes = tensor.sizes, .strides = tensor.strides, .offset = tensor.offset};
  slice.sizes[dim] = 1;
  const int64_t length = slice.storage_elements() + margin;
  if (length > stride / most_slices) return std::nullopt;
  return FarSlices{.dim = dim, .count = count, .stride = stride, .length = length};
}

std::optional<TensorSpec> with_far_stride(TensorSpec tensor, std::size_t dim) {
  // An aligned stride keeps a kernel on its fast path.
  constexpr int64_t alignment = 4096;
  const int64_t steps = tensor.sizes[dim] - 1;
  if (steps < 2) return std::nullopt;
  Shape slice = tensor.sizes;
  slice[dim] = 1;
  tensor.strides = contiguous_strides(slice);
  (*tensor.strides)[dim] = ((int64_t{1} << 31) / steps / alignment + 1) * alignment;
  return far_slices(tensor) ? std::optional(tensor) : std::nullopt;
}

}  // namespace crossref::inline opinfo
