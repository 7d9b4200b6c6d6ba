#include "opinfo/case/strides.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace crossref::inline opinfo {
namespace {

/// The dimensions of a row-major tensor, fastest first.
Shape row_major_order(std::size_t rank) {
  Shape order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

Shape channels_last_order(std::size_t rank) {
  Shape order = row_major_order(rank);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

std::optional<Shape> arranged_strides(const Shape& sizes, Arrangement arrangement) {
  const std::size_t rank = sizes.size();
  Shape strides = contiguous_strides(sizes);
  Shape order = row_major_order(rank);
  Shape larger = sizes;
  const auto first_wide = std::ranges::find_if(sizes, [](int64_t size) { return size > 1; }) - sizes.begin();
  switch (arrangement) {
    case Arrangement::transposed:
      if (rank < 2) return std::nullopt;
      std::swap(order[0], order[1]);
      return strides_in_order(sizes, order);
    case Arrangement::reversed:
      if (rank < 3) return std::nullopt;
      std::ranges::reverse(order);
      return strides_in_order(sizes, order);
    case Arrangement::sliced:
      for (int64_t& stride : strides) stride *= 2;
      return strides;
    case Arrangement::padded:
      if (rank < 2) return std::nullopt;
      larger.back() += 3;
      // A gap after each plane as well, so that the leading dimensions cannot be merged.
      larger[rank - 2] += 1;
      return contiguous_strides(larger);
    case Arrangement::offset:
      return strides;
    case Arrangement::expanded:
    case Arrangement::expanded_last: {
      const std::size_t dim = arrangement == Arrangement::expanded ? first_wide : rank - 1;
      if (first_wide + (arrangement == Arrangement::expanded ? 0 : 1) >= rank || sizes[dim] < 2)
        return std::nullopt;
      larger[dim] = 1;
      strides = contiguous_strides(larger);
      strides[dim] = 0;
      return strides;
    }
    case Arrangement::channels_last:
      if (rank != 4 && rank != 5) return std::nullopt;
      return channels_last_strides(sizes);
    case Arrangement::odd_unit_strides:
      for (std::size_t dim = 0; dim < rank; ++dim) {
        if (sizes[dim] == 1) strides[dim] = dim % 2 == 0 ? 7 : 3 * numel(sizes) + 1;
      }
      return strides;
  }
  return std::nullopt;
}

}  // namespace

Shape strides_in_order(const Shape& sizes, const Shape& order) {
  Shape strides(sizes.size());
  int64_t stride = 1;
  for (const int64_t dim : order) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

Shape channels_last_strides(const Shape& sizes) {
  return strides_in_order(sizes, channels_last_order(sizes.size()));
}

bool same_strides(const Shape& sizes, const Shape& a, const Shape& b) {
  if (numel(sizes) == 0) return true;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && a[dim] != b[dim]) return false;
  }
  return true;
}

bool is_dense(const Shape& sizes, const Shape& strides) {
  Shape order = row_major_order(sizes.size());
  std::ranges::stable_sort(order, {}, [&](int64_t dim) { return strides[dim]; });
  return same_strides(sizes, strides, strides_in_order(sizes, order));
}

bool is_expanded(const Shape& sizes, const Shape& strides) {
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] == 0) return true;
  }
  return false;
}

bool suggests_channels_last(const Shape& sizes, const Shape& strides) {
  if ((sizes.size() != 4 && sizes.size() != 5) || numel(sizes) == 0 || strides[1] == 0) return false;
  int64_t reach = 0;
  for (const int64_t dim : channels_last_order(sizes.size())) {
    // N x 1 x 1 x 1 fits both formats, and counts as contiguous.
    if (strides[dim] < reach || (dim == 0 && reach == strides[1])) return false;
    reach = strides[dim] * sizes[dim];
  }
  return true;
}

const std::vector<Arrangement>& all_arrangements() {
  using enum Arrangement;
  static const std::vector<Arrangement> all = {
      transposed, reversed, sliced, padded, offset, expanded, expanded_last, channels_last, odd_unit_strides};
  return all;
}

std::string_view name(Arrangement arrangement) {
  constexpr std::array<std::string_view, 9> names = {"transposed",    "reversed",      "sliced",
                                                     "padded",        "offset",        "expanded",
                                                     "expanded_last", "channels_last", "odd_unit_strides"};
  return names[static_cast<std::size_t>(arrangement)];
}

std::optional<TensorSpec> arranged(TensorSpec tensor, Arrangement arrangement) {
  tensor.strides = arranged_strides(tensor.sizes, arrangement);
  tensor.offset = arrangement == Arrangement::offset ? 1 : 0;
  if (!tensor.strides || (tensor.offset == 0 && *tensor.strides == contiguous_strides(tensor.sizes)))
    return std::nullopt;
  return tensor;
}

}  // namespace crossref::inline opinfo
