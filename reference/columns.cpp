#include "reference/columns.h"

#include <algorithm>

#include "reference/planes.h"

namespace crossref::reference {
namespace {

Shape pair(const Args& args, std::string_view list, int64_t least) {
  const Shape values = args.integers(list);
  require(values.size() == 2 && std::ranges::min(values) >= least,
          "{} must be 2 numbers of at least {}, got {}", list, least, bracketed(values));
  if (std::ranges::max(values) > INT32_MAX) throw Undefined(text("{} does not fit 32 bits", list));
  return values;
}

struct Blocks {
  Shape image;  ///< Each member is a pair of height and width.
  Shape kernel;
  Shape dilation;
  Shape padding;
  Shape stride;
  Shape count;

  Blocks(const Args& args, Shape sizes)
      : image(std::move(sizes)),
        kernel(pair(args, "kernel_size", 1)),
        dilation(pair(args, "dilation", 1)),
        padding(pair(args, "padding", 0)),
        stride(pair(args, "stride", 1)) {
    for (int d = 0; d < 2; ++d) {
      if (image[d] > INT32_MAX) throw TooLarge("a spatial size does not fit 32 bits");
      const int64_t room = image[d] + 2 * padding[d] - (kernel[d] - 1) * dilation[d] - 1;
      require(room >= 0, "the kernel does not fit an image of sizes {}", bracketed(image));
      count.push_back(room / stride[d] + 1);
    }
    if (std::max({count[0], count[1], numel(kernel)}) > INT32_MAX)
      throw TooLarge("there are too many blocks");
  }

  /// Maps each kernel position in each window to the pixel that it reads.
  [[nodiscard]] PlaneMap map() const {
    PlaneMap map = {.source_size = numel(image)};
    for (int64_t tap = 0; tap < numel(kernel); ++tap) {
      const Shape place = coordinates(kernel, tap);
      std::vector<Shape> met(2);
      for (int d = 0; d < 2; ++d) {
        for (int64_t block = 0; block < count[d]; ++block) {
          const int64_t at = block * stride[d] - padding[d] + place[d] * dilation[d];
          met[d].push_back(at >= 0 && at < image[d] ? at : outside_plane);
        }
      }
      const Shape positions = plane_positions(image, met);
      map.positions.insert(map.positions.end(), positions.begin(), positions.end());
    }
    return map;
  }
};

/// Returns the batch size as a shape, which is empty if `self` has only `dims` dimensions.
Shape batch_of(const Array& self, int64_t dims) {
  require((self.rank() == dims || self.rank() == dims + 1) &&
              numel(Shape(self.sizes.end() - dims, self.sizes.end())) > 0,
          "self must be {}-d or {}-d, and only its batch may be empty, got {}", dims, dims + 1,
          bracketed(self.sizes));
  return {self.sizes.begin(), self.sizes.end() - dims};
}

}  // namespace

Outputs im2col(const Args& args) {
  const Array& x = args.tensor("self");
  Shape sizes = batch_of(x, 3);
  const Blocks blocks(args, Shape(x.sizes.end() - 2, x.sizes.end()));
  sizes.insert(sizes.end(), {x.sizes[x.rank() - 3] * numel(blocks.kernel), numel(blocks.count)});
  Array y = Array::zeros(x.dtype, sizes);
  if (y.numel() > 0) gather_planes(x, blocks.map(), y);
  return outputs(std::move(y));
}

Outputs col2im(const Args& args) {
  const Array& x = args.tensor("self");
  Shape sizes = batch_of(x, 2);
  const Blocks blocks(args, pair(args, "output_size", 0));
  const int64_t rows = x.sizes[x.rank() - 2];
  require(rows % numel(blocks.kernel) == 0 && x.sizes.back() == numel(blocks.count),
          "self must have a multiple of {} rows, and {} columns, got {}", numel(blocks.kernel),
          numel(blocks.count), bracketed(x.sizes));
  sizes.insert(sizes.end(), {rows / numel(blocks.kernel), blocks.image[0], blocks.image[1]});
  Array y = Array::zeros(x.dtype, sizes);
  if (y.numel() > 0) scatter_planes(x, blocks.map(), y);
  return outputs(std::move(y));
}

int64_t col2im_terms(const Args& args) {
  return args.tensor("self").numel() == 0 ? 1 : most_copies(Blocks(args, args.integers("output_size")).map());
}

}  // namespace crossref::reference
