#include "reference/gather.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace crossref::reference {
namespace {

Shape at_least_1d(const Shape& sizes) { return sizes.empty() ? Shape{1} : sizes; }

/// The order of sort(), in which NaN comes last.
template <class T>
bool comes_before(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

/// Counts the elements of `row` that sort before `value`. With `right`, equal elements count too.
template <class T>
int64_t insertion_point(const T* row, int64_t length, T value, bool right) {
  return std::count_if(row, row + length, [&](T each) {
    return right ? !comes_before(value, each) : comes_before(each, value);
  });
}

/// The sequence, with each row in the order that `sorter` gives.
Array in_sorted_order(const Args& args) {
  const Array& sequence = args.tensor("sorted_sequence");
  const Array* sorter = args.optional_tensor("sorter");
  if (sorter == nullptr) return sequence;
  require(sorter->dtype == DType::int64 && sorter->sizes == sequence.sizes,
          "sorter must be int64, with the sequence's sizes");
  const int64_t length = sequence.sizes.back();
  Shape places = sorter->whole;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    require(places[i] >= 0 && places[i] < length, "sorter must lie in [0, {}), got {}", length, places[i]);
    places[i] += i - i % length;
  }
  return picked(sequence, sequence.sizes, places);
}

}  // namespace

Shape places_of_elements(const Args& args) {
  const Shape sizes = at_least_1d(args.tensor("self").sizes);
  const Shape index_sizes = at_least_1d(args.tensor("index").sizes);
  const int64_t dim = wrap_dim(args.integer("dim"), std::ssize(sizes));
  // PyTorch documents that an empty index may have any sizes.
  if (numel(index_sizes) == 0) return {};
  const Array& index = index_argument(args, "index");
  require(index_sizes.size() == sizes.size(), "index must have {} dimensions, got {}", sizes.size(),
          index.rank());
  for (int64_t other = 0; other < std::ssize(sizes); ++other) {
    require(other == dim || index_sizes[other] <= sizes[other], "index {} is larger than self {}",
            bracketed(index_sizes), bracketed(sizes));
  }
  Geometry lines = {index_sizes, contiguous_strides(sizes)};
  const int64_t step = std::exchange(lines.strides[dim], 0);
  Shape places = lines.places();
  for (std::size_t i = 0; i < places.size(); ++i) {
    const int64_t at = index.whole[i];
    require(at >= 0 && at < sizes[dim], "an index must lie in [0, {}), got {}", sizes[dim], at);
    places[i] += at * step;
  }
  return places;
}

Slices slices_at(const Shape& sizes, int64_t dim, const Shape& positions) {
  Geometry lines = Geometry::dense(at_least_1d(sizes));
  dim = wrap_dim(dim, lines.rank());
  const int64_t size = std::exchange(lines.sizes[dim], std::ssize(positions));
  const int64_t step = std::exchange(lines.strides[dim], 0);
  Shape places = lines.places();
  for (const int64_t at : positions) {
    if (at >= 0 && at < size) continue;
    const std::string cause = text("an index must lie in [0, {}), got {}", size, at);
    if (places.empty()) throw Undefined(cause + ", but selects no element");
    throw Invalid(cause);
  }
  for (std::size_t i = 0; i < places.size(); ++i) places[i] += positions[i / step % positions.size()] * step;
  return {sizes.empty() ? sizes : lines.sizes, std::move(places)};
}

const Shape& index_vector(const Args& args) {
  const Array& index = index_argument(args, "index");
  require(index.rank() <= 1, "index must be a vector, got sizes {}", bracketed(index.sizes));
  return index.whole;
}

Shape from_either_end(Shape positions, int64_t size) {
  for (int64_t& at : positions) {
    if (at < 0 && at >= -size) at += size;
  }
  return positions;
}

std::pair<Array, Shape> masked_places(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& mask = args.tensor("mask");
  require(mask.dtype == DType::boolean, "mask must be bool, got {}", name(mask.dtype));
  const Shape sizes = broadcast_sizes(x.sizes, mask.sizes);
  return {broadcast_to(x, sizes), nonzero_places(broadcast_to(mask, sizes))};
}

Outputs gather(const Args& args) {
  return outputs(picked(args.tensor("self"), args.tensor("index").sizes, places_of_elements(args)));
}

Outputs index_select(const Args& args) {
  const Array& x = args.tensor("self");
  const Shape& positions = index_vector(args);
  require(x.rank() > 0 || positions.size() == 1, "a tensor without dimensions takes one index, got {}",
          positions.size());
  const Slices slices = slices_at(x.sizes, args.integer("dim"), positions);
  return outputs(picked(x, slices.sizes, slices.places));
}

Outputs take(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& index = args.tensor("index");
  require(index.dtype == DType::int64, "index must be int64, got {}", name(index.dtype));
  return outputs(
      picked(x, index.sizes, slices_at({x.numel()}, 0, from_either_end(index.whole, x.numel())).places));
}

Outputs masked_select(const Args& args) {
  const auto [x, places] = masked_places(args);
  return outputs(picked(x, {std::ssize(places)}, places));
}

Outputs searchsorted(const Args& args) {
  const Array& given = args.tensor("sorted_sequence");
  const Array& x = args.tensor("self");
  require(given.rank() > 0, "sorted_sequence must have a dimension");
  require(
      given.rank() == 1 ||
          (x.rank() == given.rank() && std::equal(x.sizes.begin(), x.sizes.end() - 1, given.sizes.begin())),
      "sizes {} and {} must differ only in the last dimension", bracketed(given.sizes), bracketed(x.sizes));
  bool right = args.flag("right");
  if (args.has("side")) {
    const std::string& side = args.word("side");
    require(side == "right" || (side == "left" && !right),
            "side must be left or right, and agree with right");
    right = side == "right";
  }
  const DType common = result_type(given, x);
  const Array sequence = cast(in_sorted_order(args), common);
  const Array values = cast(x, common);
  const int64_t length = sequence.sizes.back();
  const bool whole = is_whole(common);
  for (int64_t i = 0; i < sequence.numel(); ++i) {
    const int64_t before = i % length == 0 ? i : i - 1;
    if (whole ? sequence.whole[i] < sequence.whole[before]
              : comes_before(sequence.real[i], sequence.real[before]))
      throw Undefined("the sequence is not sorted");
  }
  Array y = Array::zeros(args.flag("out_int32") ? DType::int32 : DType::int64, x.sizes);
  for (int64_t i = 0; i < std::ssize(y.whole); ++i) {
    const int64_t row = given.rank() == 1 ? 0 : i / x.sizes.back() * length;
    y.whole[i] = whole ? insertion_point(sequence.whole.data() + row, length, values.whole[i], right)
                       : insertion_point(sequence.real.data() + row, length, values.real[i], right);
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
