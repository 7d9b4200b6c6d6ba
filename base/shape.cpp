#include "base/shape.h"

#include <algorithm>

namespace crossref::inline base {

int64_t numel(const Shape& sizes) {
  if (std::ranges::count(sizes, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t size : sizes) {
    // Saturate, so that a limit on the element count also rejects sizes whose product overflows.
    if (__builtin_mul_overflow(count, size, &count)) return INT64_MAX;
  }
  return count;
}

Shape contiguous_strides(const Shape& sizes) {
  Shape strides(sizes.size());
  uint64_t stride = 1;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

Shape coordinates(const Shape& sizes, int64_t index) {
  Shape position(sizes.size());
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    position[dim] = index % sizes[dim];
    index /= sizes[dim];
  }
  return position;
}

}  // namespace crossref::inline base
