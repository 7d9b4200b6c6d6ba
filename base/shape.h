// Helpers for tensor sizes, strides and coordinates.
#pragma once

#include <cstdint>
#include <vector>

namespace crossref::inline base {

using Shape = std::vector<int64_t>;

int64_t numel(const Shape& sizes);

/// Row-major strides, in elements.
Shape contiguous_strides(const Shape& sizes);

/// Calls `visit(offset)` for each element in row-major order, with its offset under `strides`.
template <class Visit>
void for_each_offset(const Shape& sizes, const Shape& strides, Visit visit) {
  if (sizes.empty()) return visit(int64_t{0});
  const int64_t count = numel(sizes);
  const int64_t width = sizes.back();
  const int64_t step = strides.back();
  Shape position(sizes.size(), 0);
  int64_t base = 0;
  for (int64_t done = 0; done < count; done += width) {
    for (int64_t i = 0; i < width; ++i) visit(base + i * step);
    for (int64_t dim = static_cast<int64_t>(sizes.size()) - 2; dim >= 0; --dim) {
      base += strides[dim];
      if (++position[dim] < sizes[dim]) break;
      base -= strides[dim] * sizes[dim];
      position[dim] = 0;
    }
  }
}

/// The coordinates of the element at this row-major index.
Shape coordinates(const Shape& sizes, int64_t index);

}  // namespace crossref::inline base
