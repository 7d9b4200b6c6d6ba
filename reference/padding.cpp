#include "reference/padding.h"

#include <algorithm>

namespace crossref::reference {

Outputs replication_pad2d(const Args& args) {
  const Array& x = args.tensor("self");
  const Shape padding = args.integers("padding");
  require(padding.size() == 4, "padding must be [left, right, top, bottom], got {}", bracketed(padding));
  require((x.rank() == 3 || x.rank() == 4) && numel(Shape(x.sizes.end() - 3, x.sizes.end())) > 0,
          "self must be 3-d or 4-d, and only its batch may be empty, got {}", bracketed(x.sizes));
  if (x.dtype == DType::boolean) throw Undefined("kernels need not take bool");
  const int64_t height = x.sizes[x.rank() - 2];
  const int64_t width = x.sizes.back();
  for (const int64_t length : {padding[0], padding[1], padding[2], padding[3], height, width}) {
    if (length > INT64_MAX / 4 || length < INT64_MIN / 4) throw Undefined("the result's size may overflow");
  }
  const int64_t new_height = height + padding[2] + padding[3];
  const int64_t new_width = width + padding[0] + padding[1];
  require(new_height > 0 && new_width > 0, "padding {} leaves nothing of {}", bracketed(padding),
          bracketed(x.sizes));
  Shape sizes = x.sizes;
  sizes[x.rank() - 2] = new_height;
  sizes.back() = new_width;
  Array y = Array::zeros(x.dtype, sizes);
  const int64_t rows = y.numel() / new_width;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t source_row =
        row / new_height * height + std::clamp<int64_t>(row % new_height - padding[2], 0, height - 1);
    for (int64_t column = 0; column < new_width; ++column) {
      const int64_t source_column = std::clamp<int64_t>(column - padding[0], 0, width - 1);
      if (is_whole(x.dtype)) {
        y.whole[row * new_width + column] = x.whole[source_row * width + source_column];
      } else {
        y.real[row * new_width + column] = x.real[source_row * width + source_column];
      }
    }
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
