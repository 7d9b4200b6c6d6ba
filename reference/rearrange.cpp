#include "reference/rearrange.h"

#include <algorithm>

#include "reference/views.h"

namespace crossref::reference {
namespace {

int64_t product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw Undefined("a size overflows");
  return result;
}

/// Reshapes `x` to `parts`, permutes it by `order`, and reshapes the result to `sizes`.
Outputs regrouped(Array x, Shape parts, const Shape& order, Shape sizes) {
  x.sizes = std::move(parts);
  Array y = permuted(x, order);
  y.sizes = std::move(sizes);
  return outputs(std::move(y));
}

Outputs triangle(const Args& args, bool upper) {
  const Array& x = args.tensor("self");
  require(x.rank() >= 2, "self must have at least 2 dimensions, got {}", x.rank());
  const int64_t diagonal = args.integer("diagonal");
  const int64_t rows = x.sizes[x.rank() - 2];
  const int64_t columns = x.sizes.back();
  Shape places = Geometry::dense(x.sizes).places();
  for (int64_t& place : places) {
    const int64_t above = place % columns - place / columns % rows;
    if (upper ? above < diagonal : above > diagonal) place = nowhere;
  }
  return outputs(picked(x, x.sizes, places));
}

/// A batch of images.
struct Images {
  Shape leading;
  int64_t channels;
  int64_t height;
  int64_t width;

  [[nodiscard]] Shape with(int64_t new_channels, int64_t new_height, int64_t new_width) const {
    Shape sizes = leading;
    sizes.insert(sizes.end(), {new_channels, new_height, new_width});
    return sizes;
  }
};

Images images_of(const Array& x, int64_t factor) {
  require(x.rank() >= 3, "self must have at least 3 dimensions, got {}", x.rank());
  require(factor > 0, "the factor must be positive, got {}", factor);
  const auto end = x.sizes.end();
  return {Shape(x.sizes.begin(), end - 3), end[-3], end[-2], end[-1]};
}

}  // namespace

Outputs flip(const Args& args) {
  const Array& x = args.tensor("self");
  Geometry backwards = Geometry::dense(x.sizes);
  for (const int64_t dim : distinct_dims(args.integers("dims"), x.rank())) {
    if (x.rank() == 0) break;
    backwards.offset += (x.sizes[dim] - 1) * backwards.strides[dim];
    backwards.strides[dim] *= -1;
  }
  return outputs(strided_copy(x, x.sizes, backwards.strides, backwards.offset));
}

Outputs repeat(const Args& args) {
  const Array& x = args.tensor("self");
  Shape sizes = args.integers("repeats");
  require(std::ssize(sizes) >= x.rank(), "repeats must have at least {} entries, got {}", x.rank(),
          bracketed(sizes));
  Shape tile = x.sizes;
  tile.insert(tile.begin(), sizes.size() - tile.size(), 1);
  const Shape strides = contiguous_strides(tile);
  Geometry tiles;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    require(sizes[dim] >= 0, "repeats must not be negative, got {}", sizes[dim]);
    tiles.sizes.insert(tiles.sizes.end(), {sizes[dim], tile[dim]});
    tiles.strides.insert(tiles.strides.end(), {0, strides[dim]});
    sizes[dim] = product(sizes[dim], tile[dim]);
  }
  return outputs(picked(x, sizes, tiles.places()));
}

Outputs roll(const Args& args) {
  Array y = args.tensor("self");
  const Shape shifts = args.integers("shifts");
  Shape dims = args.integers("dims");
  // Without dimensions it rolls the flattened tensor.
  const Shape sizes = dims.empty() ? Shape{y.numel()} : y.sizes;
  if (dims.empty()) dims = {0};
  require(shifts.size() == dims.size(), "shifts must have {} entries, got {}", dims.size(),
          bracketed(shifts));
  require(!sizes.empty(), "a tensor without dimensions has none to roll along");
  const Shape strides = contiguous_strides(sizes);
  for (std::size_t k = 0; k < dims.size(); ++k) {
    if (y.numel() == 0 && (dims[k] < -std::ssize(sizes) || dims[k] >= std::ssize(sizes)))
      throw Undefined("the dimensions of an empty tensor need not be checked");
    const int64_t dim = wrap_dim(dims[k], std::ssize(sizes));
    Shape places = Geometry::dense(sizes).places();
    for (int64_t& place : places) {
      const int64_t at = place / strides[dim] % sizes[dim];
      place += ((at + sizes[dim] - shifts[k] % sizes[dim]) % sizes[dim] - at) * strides[dim];
    }
    y = picked(y, y.sizes, places);
  }
  return outputs(std::move(y));
}

Outputs tril(const Args& args) { return triangle(args, /*upper=*/false); }
Outputs triu(const Args& args) { return triangle(args, /*upper=*/true); }

Outputs pixel_shuffle(const Args& args) {
  const Array& x = args.tensor("self");
  const int64_t factor = args.integer("upscale_factor");
  const Images in = images_of(x, factor);
  const int64_t block = product(factor, factor);
  require(in.channels % block == 0, "{} channels are no multiple of {}", in.channels, block);
  return regrouped(x, {numel(in.leading), in.channels / block, factor, factor, in.height, in.width},
                   {0, 1, 4, 2, 5, 3},
                   in.with(in.channels / block, product(in.height, factor), product(in.width, factor)));
}

Outputs pixel_unshuffle(const Args& args) {
  const Array& x = args.tensor("self");
  const int64_t factor = args.integer("downscale_factor");
  const Images in = images_of(x, factor);
  require(in.height % factor == 0 && in.width % factor == 0, "{} must divide the height {} and the width {}",
          factor, in.height, in.width);
  const int64_t height = in.height / factor;
  const int64_t width = in.width / factor;
  return regrouped(x, {numel(in.leading), in.channels, height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                   in.with(product(in.channels, product(factor, factor)), height, width));
}

Outputs channel_shuffle(const Args& args) {
  const Array& x = args.tensor("self");
  const int64_t groups = args.integer("groups");
  require(x.rank() >= 3, "self must have at least 3 dimensions, got {}", x.rank());
  require(groups > 0 && x.sizes[1] % groups == 0, "{} channels do not make {} groups", x.sizes[1], groups);
  const int64_t pixels = numel(Shape(x.sizes.begin() + 2, x.sizes.end()));
  return regrouped(x, {x.sizes[0], groups, x.sizes[1] / groups, pixels}, {0, 2, 1, 3}, x.sizes);
}

}  // namespace crossref::reference
