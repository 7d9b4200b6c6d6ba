#include "reference/movement.h"

#include <algorithm>

#include "reference/views.h"

namespace crossref::reference {
namespace {

void check_copy_options(const Args& args) {
  if (args.has("layout") && args.word("layout") != "strided") throw Uncovered("the result is not strided");
  if (args.has("device") && args.word("device") == "meta") throw Uncovered("the result has no values");
  if (args.has("pin_memory") && args.flag("pin_memory")) throw Uncovered("pinned memory needs a device");
  memory_format(args, args.tensor("self").rank(), "preserve");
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

/// For each element of the broadcast indices, the offset of the slice that it selects in a tensor of these
/// sizes.
Shape selected_offsets(const Shape& sizes, const IndexPlan& plan) {
  const Shape strides = contiguous_strides(sizes);
  Shape offsets = Array::zeros(DType::int64, plan.index_sizes).whole;
  for (std::size_t k = 0; k < plan.indices.size(); ++k) {
    const int64_t size = sizes[plan.indexed[k]];
    const Array index = broadcast_to(plan.indices[k], plan.index_sizes);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const int64_t at = index.whole[i];
      if (at < -size || at >= size) {
        const std::string cause = text("index {} is outside a dimension of size {}", at, size);
        if (size > 0 && numel(sizes) == 0) throw Undefined(cause + ", but selects no element");
        throw Invalid(cause);
      }
      offsets[i] += (at < 0 ? at + size : at) * strides[plan.indexed[k]];
    }
  }
  return offsets;
}

/// Returns `sizes` with any -1 replaced by the size that gives `count` elements.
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
  return outputs(conversion(x, args.has("dtype") ? parse_dtype(args.word("dtype")).value() : x.dtype));
}

Outputs clone(const Args& args) {
  memory_format(args, args.tensor("self").rank(), "preserve");
  return outputs(args.tensor("self"));
}

Outputs copy(const Args& args) {
  const Array& x = args.tensor("self");
  return outputs(conversion(broadcast_to(args.tensor("src"), x.sizes), x.dtype));
}

Outputs cat(const Args& args) {
  require(!args.list("tensors").empty(), "tensors must not be empty");
  std::vector<const Array*> parts;
  DType dtype = DType::boolean;
  for (const Args::Value& item : args.list("tensors")) {
    const Array& part = std::get<Array>(item.data);
    require(part.rank() > 0, "a tensor without dimensions cannot be concatenated");
    dtype = promote(dtype, part.dtype);
    // cat skips tensors of sizes [0], whatever the rank of the others.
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
    const Array part = converted(*parts[k], dtype);
    const int64_t width = part.numel() / rows;
    const int64_t full_width = y.numel() / rows;
    for (int64_t row = 0; row < rows; ++row)
      copy_elements(part, row * width, width, y, row * full_width + column);
    column += width;
  }
  return outputs(std::move(y));
}

Outputs stack(const Args& args) {
  Args::Value::List tensors = args.list("tensors");
  require(!tensors.empty(), "tensors must not be empty");
  const Shape sizes = tensors[0].as<Array>()->sizes;
  const int64_t dim = wrap_dim(args.integer("dim"), std::ssize(sizes) + 1);
  for (Args::Value& item : tensors) {
    Shape& own = item.as<Array>()->sizes;
    require(own == sizes, "sizes {} and {} must be equal", bracketed(sizes), bracketed(own));
    own.insert(own.begin() + dim, 1);
  }
  return cat({{"tensors", std::move(tensors)}, {"dim", dim}});
}

Shape IndexPlan::arranged(const Shape& of_self, const Shape& of_indices) const {
  Shape entries;
  for (const int64_t dim : kept) entries.push_back(of_self[dim]);
  entries.insert(entries.begin() + position, of_indices.begin(), of_indices.end());
  return entries;
}

Shape IndexPlan::places(const Shape& of_self) const {
  const Shape sizes = arranged(of_self, index_sizes);
  const Shape selected = selected_offsets(of_self, *this);
  // An element's index is the offset of its selected slice plus its offset within that slice.
  Shape all = Geometry{sizes, arranged(contiguous_strides(of_self), Shape(index_sizes.size(), 0))}.places();
  auto next = all.begin();
  for_each_offset(sizes, arranged(Shape(of_self.size(), 0), contiguous_strides(index_sizes)),
                  [&](int64_t which) { *next++ += selected[which]; });
  return all;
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
  // As in NumPy, the indices' dimensions go first if the indexed dimensions are not adjacent.
  const bool adjacent = plan.indexed.back() - plan.indexed.front() + 1 == std::ssize(plan.indexed);
  plan.position = adjacent ? plan.indexed.front() : 0;
  return plan;
}

Outputs index(const Args& args) {
  const Array& x = args.tensor("self");
  const IndexPlan plan = plan_index(args);
  return outputs(picked(x, plan.arranged(x.sizes, plan.index_sizes), plan.places(x.sizes)));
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
  const Shape order = args.integers("dims");
  require(std::ssize(order) == x.rank(), "dims must name {} dimensions, got {}", x.rank(), bracketed(order));
  return outputs(permuted(x, distinct_dims(order, x.rank())));
}

std::optional<Shape> view_strides(const Shape& sizes, const Shape& strides, const Shape& new_sizes) {
  Shape result = contiguous_strides(new_sizes);
  if (numel(sizes) == 0) return result;
  // A run is a maximal group of adjacent dimensions that can be merged into one.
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
