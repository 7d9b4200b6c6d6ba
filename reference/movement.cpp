#include "reference/movement.h"

#include <algorithm>
#include <cmath>

namespace crossref::reference {
namespace {

/// Both arrays have one dtype.
void copy_elements(const Array& from, int64_t start, int64_t count, Array& to, int64_t at) {
  if (is_whole(from.dtype)) {
    std::copy_n(from.whole.begin() + start, count, to.whole.begin() + at);
  } else {
    std::copy_n(from.real.begin() + start, count, to.real.begin() + at);
  }
}

void check_copy_options(const Args& args) {
  if (args.has("layout") && args.word("layout") != "strided") throw Uncovered("the result is not strided");
  if (args.has("device") && args.word("device") == "meta") throw Uncovered("the result has no values");
  if (args.has("pin_memory") && args.flag("pin_memory")) throw Uncovered("pinned memory needs a device");
  const std::string format = args.has("memory_format") ? args.word("memory_format") : "preserve";
  const int64_t rank = args.tensor("self").rank();
  require(format != "channels_last" || rank == 4, "channels_last needs 4 dimensions, got {}", rank);
  require(format != "channels_last_3d" || rank == 5, "channels_last_3d needs 5 dimensions, got {}", rank);
}

/// C++ leaves a conversion to an integer type undefined outside its range, and float8 casts may saturate.
bool converts(double value, const DTypeFacts& type) {
  if (type.category == Category::integer) {
    return std::trunc(value) >= static_cast<double>(type.lowest) &&
           std::trunc(value) < static_cast<double>(type.highest) + 1;
  }
  return type.category == Category::boolean || type.bytes > 1 || !(std::abs(value) > type.max);
}

/// The row-major indices of the elements that are not zero. NaN is one of them.
Shape nonzero_places(const Array& x) {
  Shape places;
  const int64_t count = x.numel();
  for (int64_t i = 0; i < count; ++i) {
    if (x.at(i) != 0) places.push_back(i);
  }
  return places;
}

void add_mask(const Array& mask, const Shape& sizes, int64_t first_dim, IndexPlan& plan) {
  if (mask.rank() == 0) throw Undefined("the indexing operator handles a mask without dimensions itself");
  require(std::equal(mask.sizes.begin(), mask.sizes.end(), sizes.begin() + first_dim),
          "a mask of sizes {} does not fit self's {} from dimension {}", bracketed(mask.sizes),
          bracketed(sizes), first_dim);
  const Shape places = nonzero_places(mask);
  const Shape strides = contiguous_strides(mask.sizes);
  for (int64_t dim = 0; dim < mask.rank(); ++dim) {
    Array along = {.dtype = DType::int64, .sizes = {std::ssize(places)}, .strides = {1}, .whole = places};
    for (int64_t& place : along.whole) place = place / strides[dim] % mask.sizes[dim];
    plan.indices.push_back(std::move(along));
    plan.indexed.push_back(first_dim + dim);
  }
}

/// For each of the broadcast indices' elements, where in `x` the part that it selects starts.
Shape selected_offsets(const Array& x, const IndexPlan& plan) {
  const Shape strides = contiguous_strides(x.sizes);
  Shape offsets = Array::zeros(DType::int64, plan.index_sizes).whole;
  for (std::size_t k = 0; k < plan.indices.size(); ++k) {
    const int64_t size = x.sizes[plan.indexed[k]];
    const Array index = broadcast_to(plan.indices[k], plan.index_sizes);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const int64_t at = index.whole[i];
      if (at < -size || at >= size) {
        const std::string cause = text("index {} is outside a dimension of size {}", at, size);
        if (size > 0 && x.numel() == 0) throw Undefined(cause + ", but selects no element");
        throw Invalid(cause);
      }
      offsets[i] += (at < 0 ? at + size : at) * strides[plan.indexed[k]];
    }
  }
  return offsets;
}

/// `sizes` with its -1, if it has one, worked out.
Shape inferred_sizes(Shape sizes, int64_t count) {
  const std::string given = bracketed(sizes);
  const auto unknown = std::ranges::find(sizes, -1);
  if (unknown != sizes.end()) *unknown = 1;
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
          "size may have one -1 and nothing else below 0, got {}", given);
  if (unknown != sizes.end()) {
    require(numel(sizes) > 0, "the -1 in {} could be any size", given);
    *unknown = count / numel(sizes);
  }
  require(numel(sizes) == count, "size {} does not hold {} elements", given, count);
  return sizes;
}

}  // namespace

Outputs to_copy(const Args& args) {
  const Array& x = args.tensor("self");
  check_copy_options(args);
  const DType dtype = dtype_argument(args, "dtype", x.dtype);
  if (dtype == x.dtype) return outputs(x);
  if (dtype == DType::uint64) throw Uncovered("the result is uint64");
  Output y{.value = cast(x, dtype)};
  const int64_t count = is_whole(x.dtype) && is_whole(dtype) ? 0 : x.numel();
  for (int64_t i = 0; i < count; ++i) {
    if (!converts(x.at(i), facts(dtype))) y.allow(i, Leeway::any);
  }
  return outputs(std::move(y));
}

Outputs cat(const Args& args) {
  require(!args.list("tensors").empty(), "tensors must not be empty");
  std::vector<const Array*> parts;
  DType dtype = DType::boolean;
  for (const Args::Value& item : args.list("tensors")) {
    const Array& part = std::get<Array>(item.data);
    require(part.rank() > 0, "a tensor without dimensions cannot be concatenated");
    dtype = promote(dtype, part.dtype);
    // Sizes [0] stand for "nothing" beside tensors of any rank.
    if (part.sizes != Shape{0}) parts.push_back(&part);
  }
  if (parts.empty()) return outputs(Array::zeros(dtype, {0}));
  Shape sizes = parts[0]->sizes;
  const int64_t dim = wrap_dim(args.integer("dim"), std::ssize(sizes));
  int64_t total = 0;
  for (const Array* part : parts) {
    if (part->sizes.size() == sizes.size()) sizes[dim] = part->sizes[dim];
    require(part->sizes == sizes, "sizes {} and {} must differ only in dimension {}",
            bracketed(parts[0]->sizes), bracketed(part->sizes), dim);
    if (__builtin_add_overflow(total, sizes[dim], &total)) throw Undefined("the result's size overflows");
  }
  sizes[dim] = total;
  Array y = Array::zeros(dtype, sizes);
  const int64_t rows = y.numel() == 0 ? 0 : numel(Shape(sizes.begin(), sizes.begin() + dim));
  int64_t column = 0;
  for (std::size_t k = 0; rows > 0 && k < parts.size(); ++k) {
    const Array part = parts[k]->dtype == dtype ? *parts[k] : cast(*parts[k], dtype);
    const int64_t width = part.numel() / rows;
    const int64_t full_width = y.numel() / rows;
    for (int64_t row = 0; row < rows; ++row)
      copy_elements(part, row * width, width, y, row * full_width + column);
    column += width;
  }
  return outputs(std::move(y));
}

Shape IndexPlan::arranged(const Shape& of_self, const Shape& of_indices) const {
  Shape entries;
  for (const int64_t dim : kept) entries.push_back(of_self[dim]);
  entries.insert(entries.begin() + position, of_indices.begin(), of_indices.end());
  return entries;
}

IndexPlan plan_index(const Args& args) {
  const Array& x = args.tensor("self");
  require(!args.list("indices").empty(), "indices must not be empty");
  IndexPlan plan;
  int64_t dim = 0;
  for (const Args::Value& item : args.list("indices")) {
    const auto* index = item.as<Array>();
    const bool is_mask = index != nullptr && (index->dtype == DType::boolean || index->dtype == DType::uint8);
    const int64_t covers = is_mask ? index->rank() : 1;
    require(dim + covers <= x.rank(), "too many indices for {} dimensions", x.rank());
    if (is_mask) {
      add_mask(*index, x.sizes, dim, plan);
    } else if (index != nullptr) {
      require(index->dtype == DType::int64 || index->dtype == DType::int32,
              "an index must be int64, int32 or a mask, got {}", name(index->dtype));
      plan.indices.push_back(*index);
      plan.indexed.push_back(dim);
    }
    dim += covers;
  }
  if (plan.indices.empty()) throw Undefined("every index is None");
  for (const Array& index : plan.indices) plan.index_sizes = broadcast_sizes(plan.index_sizes, index.sizes);
  for (dim = 0; dim < x.rank(); ++dim) {
    if (std::ranges::count(plan.indexed, dim) == 0) plan.kept.push_back(dim);
  }
  // As in NumPy, the indices' dimensions go first if a kept one parts them.
  const bool adjacent = plan.indexed.back() - plan.indexed.front() + 1 == std::ssize(plan.indexed);
  plan.position = adjacent ? plan.indexed.front() : 0;
  return plan;
}

Outputs index(const Args& args) {
  const Array& x = args.tensor("self");
  const IndexPlan plan = plan_index(args);
  Array y = Array::zeros(x.dtype, plan.arranged(x.sizes, plan.index_sizes));
  const Shape selected = selected_offsets(x, plan);
  // An element's source is its selected part's offset plus its own within that part.
  Shape sources;
  for_each_offset(y.sizes, plan.arranged(Shape(x.rank(), 0), contiguous_strides(plan.index_sizes)),
                  [&](int64_t which) { sources.push_back(selected[which]); });
  int64_t next = 0;
  for_each_offset(y.sizes, plan.arranged(contiguous_strides(x.sizes), Shape(plan.index_sizes.size(), 0)),
                  [&](int64_t within) {
                    copy_elements(x, sources[next] + within, 1, y, next);
                    ++next;
                  });
  return outputs(std::move(y));
}

Outputs embedding(const Args& args) {
  const Array& weight = args.tensor("weight");
  const Array& indices = args.tensor("indices");
  require_common_dtype(weight);
  require(weight.rank() == 2, "weight must have 2 dimensions, got {}", weight.rank());
  require(indices.dtype == DType::int64 || indices.dtype == DType::int32,
          "indices must be int64 or int32, got {}", name(indices.dtype));
  const int64_t width = weight.sizes[1];
  Shape sizes = indices.sizes;
  sizes.push_back(width);
  Array y = Array::zeros(weight.dtype, sizes);
  for (int64_t i = 0; i < std::ssize(indices.whole); ++i) {
    const int64_t row = indices.whole[i];
    const bool exists = row >= 0 && row < weight.sizes[0];
    if (!exists && width == 0) throw Undefined("the index of an empty row need not be checked");
    require(exists, "an index must lie in [0, {}), got {}", weight.sizes[0], row);
    copy_elements(weight, row * width, width, y, i * width);
  }
  return outputs(std::move(y));
}

Outputs nonzero(const Args& args) {
  const Array& x = args.tensor("self");
  const Shape places = nonzero_places(x);
  Array y = Array::zeros(DType::int64, {std::ssize(places), x.rank()});
  auto next = y.whole.begin();
  for (const int64_t place : places) next = std::ranges::copy(coordinates(x.sizes, place), next).out;
  return outputs(std::move(y));
}

Outputs permute(const Args& args) {
  const Array& x = args.tensor("self");
  Shape order = args.integers("dims");
  require(std::ssize(order) == x.rank(), "dims must name {} dimensions, got {}", x.rank(), bracketed(order));
  for (int64_t& dim : order) dim = wrap_dim(dim, x.rank());
  for (const int64_t dim : order) require(std::ranges::count(order, dim) == 1, "dims names {} twice", dim);
  return outputs(permuted(x, order));
}

std::optional<Shape> view_strides(const Shape& sizes, const Shape& strides, const Shape& new_sizes) {
  Shape result = contiguous_strides(new_sizes);
  if (numel(sizes) == 0) return result;
  // A run is as many neighbouring dimensions as one stride can step through.
  struct Run {
    int64_t length;
    int64_t stride;
  };
  std::vector<Run> runs;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] == 1) continue;
    if (!runs.empty() && runs.back().stride == sizes[dim] * strides[dim]) {
      runs.back() = {runs.back().length * sizes[dim], strides[dim]};
    } else {
      runs.push_back({sizes[dim], strides[dim]});
    }
  }
  // Each new dimension must be a factor of what is left of one run.
  for (std::size_t dim = new_sizes.size(); dim-- > 0;) {
    if (new_sizes[dim] == 1) continue;
    Run& run = runs.back();
    if (run.length % new_sizes[dim] != 0) return std::nullopt;
    result[dim] = run.stride;
    run = {run.length / new_sizes[dim], run.stride * new_sizes[dim]};
    if (run.length == 1) runs.pop_back();
  }
  return result;
}

Outputs view(const Args& args) {
  Array y = args.tensor("self");
  const Shape sizes = inferred_sizes(args.integers("size"), y.numel());
  const Shape strides = y.strides.empty() ? contiguous_strides(y.sizes) : y.strides;
  require(view_strides(y.sizes, strides, sizes).has_value(),
          "sizes {} with strides {} have no view of size {}", bracketed(y.sizes), bracketed(strides),
          bracketed(sizes));
  y.sizes = sizes;
  y.strides.clear();
  return outputs(std::move(y));
}

}  // namespace crossref::reference
