#include "reference/padding.h"

#include <algorithm>
#include <cmath>

#include "reference/planes.h"

namespace crossref::reference {
namespace {

/// Maps `at`, which may lie past either end of a dimension of this size, to the coordinate that it copies.
using Fold = int64_t (*)(int64_t at, int64_t size);

int64_t mirrored(int64_t at, int64_t size) { return at < size ? std::abs(at) : 2 * (size - 1) - at; }
int64_t clamped(int64_t at, int64_t size) { return std::clamp<int64_t>(at, 0, size - 1); }
int64_t wrapped(int64_t at, int64_t size) { return (at + size) % size; }
int64_t unfolded(int64_t at, int64_t size) { return at >= 0 && at < size ? at : outside_plane; }

Shape padded_sizes(Shape sizes, const Shape& padding) {
  for (std::size_t side = 0; side < padding.size(); side += 2) {
    int64_t& size = sizes[sizes.size() - 1 - side / 2];
    for (const int64_t length : {size, padding[side], padding[side + 1]}) {
      if (length > INT64_MAX / 4 || length < INT64_MIN / 4) throw Undefined("the result's size may overflow");
    }
    size += padding[side] + padding[side + 1];
    require(size >= 0, "padding {} crops more than there is", bracketed(padding));
  }
  return sizes;
}

/// The source of each padded element. The call must be valid, and its result must not be empty.
PlaneMap pad_map(const Shape& sizes, const Shape& padding, Fold fold) {
  const Shape plane(sizes.end() - std::ssize(padding) / 2, sizes.end());
  std::vector<Shape> coordinates(plane.size());
  for (std::size_t d = 0; d < plane.size(); ++d) {
    const std::size_t side = padding.size() - 2 * (d + 1);
    for (int64_t at = -padding[side]; at < plane[d] + padding[side + 1]; ++at)
      coordinates[d].push_back(fold(at, plane[d]));
  }
  return {numel(plane), plane_positions(plane, coordinates)};
}

PlaneMap edge_map(const Args& args, PadMode mode) {
  return pad_map(args.tensor("self").sizes, args.integers("padding"),
                 mode == PadMode::reflect ? mirrored : clamped);
}

Shape edge_sizes(const Args& args, PadMode mode, int64_t dims) {
  const Array& x = args.tensor("self");
  const Shape padding = args.integers("padding");
  require(std::ssize(padding) == 2 * dims, "padding must have {} sides, got {}", 2 * dims,
          bracketed(padding));
  require((x.rank() == dims + 1 || x.rank() == dims + 2) &&
              numel(Shape(x.sizes.end() - dims - 1, x.sizes.end())) > 0,
          "self must be {}-d or {}-d, and only its batch may be empty, got {}", dims + 1, dims + 2,
          bracketed(x.sizes));
  for (int64_t side = 0; mode == PadMode::reflect && side < 2 * dims; ++side) {
    require(padding[side] < x.sizes[x.rank() - 1 - side / 2], "padding {} must be less than the sizes in {}",
            bracketed(padding), bracketed(x.sizes));
  }
  return padded_sizes(x.sizes, padding);
}

/// Kernels differ on whether a plane may be cropped to nothing.
bool has_empty_planes(const Shape& sizes, int64_t dims) {
  return numel(Shape(sizes.end() - dims, sizes.end())) == 0;
}

/// Whether `dtype` can represent `value`, which is a single float64 or int64.
bool holds(DType dtype, const Array& value) {
  const DTypeFacts& type = facts(dtype);
  const double number = value.at(0);
  if (dtype == DType::boolean) return true;
  if (!is_whole(dtype)) return !std::isfinite(number) || std::abs(number) <= type.max;
  if (is_whole(value.dtype)) return wrap_to(dtype, value.whole[0]) == value.whole[0];
  return number >= static_cast<double>(type.lowest) && number <= static_cast<double>(type.highest) &&
         number < 0x1p63;
}

void fill_with_value(const Args& args, Array& y) {
  const auto* real = args.get_if<double>("value");
  const Array value = real != nullptr ? Array{.real = {*real}}
                                      : Array{.dtype = DType::int64, .whole = {args.integer("value")}};
  if (!holds(y.dtype, value)) throw Undefined(text("value does not fit {}", name(y.dtype)));
  if (is_whole(y.dtype)) std::ranges::fill(y.whole, cast(value, y.dtype).whole[0]);
  const std::size_t step = is_complex(y.dtype) ? 2 : 1;
  for (std::size_t i = 0; i < y.real.size(); i += step) y.real[i] = value.at(0);
}

}  // namespace

Outputs constant_pad(const Args& args) {
  const Array& x = args.tensor("self");
  const Shape padding = args.integers("pad");
  require(padding.size() % 2 == 0 && std::ssize(padding) <= 2 * x.rank(),
          "pad must have two sides for each of at most {} dimensions, got {}", x.rank(), bracketed(padding));
  Output y{.value = Array::zeros(x.dtype, padded_sizes(x.sizes, padding))};
  // A kernel that crops before it pads cannot crop into the other side's padding.
  for (std::size_t side = 0; side < padding.size(); ++side)
    y.may_raise = y.may_raise || padding[side] < -x.sizes[x.rank() - 1 - side / 2];
  fill_with_value(args, y.value);
  if (y.value.numel() > 0) gather_planes(x, pad_map(x.sizes, padding, unfolded), y.value);
  return outputs(std::move(y));
}

Outputs circular_pad(const Args& args) {
  const Array& x = args.tensor("self");
  const Shape padding = args.integers("pad");
  const int64_t dims = std::ssize(padding) / 2;
  require(padding.size() % 2 == 0 && (x.rank() == dims + 1 || x.rank() == dims + 2),
          "pad must have two sides for all but one or two dimensions, got {}", bracketed(padding));
  const Shape sizes = padded_sizes(x.sizes, padding);
  // Unlike the other modes, this one pads what is left after cropping.
  Shape crops = padding;
  Shape rest = padding;
  for (std::size_t side = 0; side < padding.size(); ++side) {
    const int64_t size = x.sizes[x.rank() - 1 - side / 2];
    require(padding[side] <= size, "pad {} wraps around {} more than once", bracketed(padding),
            bracketed(x.sizes));
    if (padding[side] > 0 && padding[side] > size + std::min<int64_t>(padding[side ^ 1U], 0))
      throw Undefined("the padding is wider than what cropping leaves");
    (padding[side] < 0 ? rest : crops)[side] = 0;
  }
  Array y = Array::zeros(x.dtype, sizes);
  if (y.numel() == 0) return outputs(std::move(y));
  Array cropped = Array::zeros(x.dtype, padded_sizes(x.sizes, crops));
  gather_planes(x, pad_map(x.sizes, crops, unfolded), cropped);
  gather_planes(cropped, pad_map(cropped.sizes, rest, wrapped), y);
  return outputs(std::move(y));
}

Outputs edge_pad(const Args& args, PadMode mode, int64_t dims) {
  const Array& x = args.tensor("self");
  Output y{.value = Array::zeros(x.dtype, edge_sizes(args, mode, dims))};
  if (x.dtype == DType::boolean) throw Undefined("kernels need not take bool");
  y.may_raise = has_empty_planes(y.value.sizes, dims);
  if (y.value.numel() > 0) gather_planes(x, edge_map(args, mode), y.value);
  return outputs(std::move(y));
}

Outputs edge_pad_backward(const Args& args, PadMode mode, int64_t dims) {
  const Array& x = args.tensor("self");
  const Array& grad = args.tensor("grad_output");
  const Shape sizes = edge_sizes(args, mode, dims);
  require(grad.sizes == sizes, "grad_output must have sizes {}, got {}", bracketed(sizes),
          bracketed(grad.sizes));
  if (grad.dtype != x.dtype) throw Undefined("kernels differ on a gradient of another dtype");
  if (is_whole(x.dtype)) throw Undefined(text("{} has no gradients", name(x.dtype)));
  Output y{.value = Array::zeros(x.dtype, x.sizes), .may_raise = has_empty_planes(sizes, dims)};
  if (grad.numel() > 0) scatter_planes(grad, edge_map(args, mode), y.value);
  return outputs(std::move(y));
}

int64_t edge_pad_backward_terms(const Args& args, PadMode mode, int64_t dims) {
  return numel(edge_sizes(args, mode, dims)) == 0 ? 1 : most_copies(edge_map(args, mode));
}

}  // namespace crossref::reference
