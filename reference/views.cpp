#include "reference/views.h"

#include <algorithm>

namespace crossref::reference {
namespace {

void drop(Geometry& x, int64_t dim) {
  x.sizes.erase(x.sizes.begin() + dim);
  x.strides.erase(x.strides.begin() + dim);
}

void insert(Geometry& x, int64_t dim, int64_t size, int64_t stride) {
  x.sizes.insert(x.sizes.begin() + dim, size);
  x.strides.insert(x.strides.begin() + dim, stride);
}

void narrow(Geometry& x, int64_t dim, int64_t start, int64_t length, int64_t step = 1) {
  x.offset += start * x.strides[dim];
  x.sizes[dim] = length;
  // With a single element, the step may be so large that this product overflows.
  if (length > 1) x.strides[dim] *= step;
}

/// Like wrap_dim(), for ops that reject a 0-d tensor.
int64_t existing_dim(int64_t dim, int64_t rank) {
  require(rank > 0, "self must have a dimension");
  return wrap_dim(dim, rank);
}

void require_natural(const Shape& numbers, std::string_view name) {
  require(std::ranges::all_of(numbers, [](int64_t number) { return number >= 0; }),
          "{} must not be negative, got {}", name, bracketed(numbers));
}

Array shown(const Array& x, const Geometry& view) {
  return strided_copy(x, view.sizes, view.strides, view.offset);
}

/// One past the last storage offset of a non-empty geometry, or INT64_MAX if that overflows.
int64_t storage_end(const Geometry& x) {
  int64_t end = x.offset;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(x.sizes[dim] - 1, x.strides[dim], &reach) ||
        __builtin_add_overflow(end, reach, &end))
      return INT64_MAX;
  }
  return end == INT64_MAX ? end : end + 1;
}

/// The elements that `view` selects from the storage of `x`.
Output from_storage(const Array& x, const Geometry& view) {
  const Geometry own = Geometry::of(x);
  Shape held = Array::zeros(DType::int64, {x.numel() == 0 ? 0 : storage_end(own)}).whole;
  std::ranges::fill(held, nowhere);
  int64_t next = 0;
  for (const int64_t place : own.places()) held[place] = next++;
  Shape places = view.places();
  for (int64_t& place : places) place = place < std::ssize(held) ? held[place] : nowhere;
  Output y{.value = picked(x, view.sizes, places)};
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] == nowhere) y.allow(i, Leeway::any);
  }
  return y;
}

Shape format_strides(Shape sizes, const std::string& format) {
  if (!format.starts_with("channels_last")) return contiguous_strides(sizes);
  std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
  Shape strides = contiguous_strides(sizes);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

Outputs number(int64_t value, DType dtype = DType::int64) {
  return outputs(Array{.dtype = dtype, .whole = {value}});
}

}  // namespace

namespace views {

Geometry alias(const Args& /*args*/, Geometry self) { return self; }

Geometry diagonal(const Args& args, Geometry self) {
  const Shape dims = distinct_dims({args.integer("dim1"), args.integer("dim2")}, self.rank());
  const int64_t rows = self.sizes[dims[0]];
  const int64_t columns = self.sizes[dims[1]];
  const int64_t offset = std::clamp(args.integer("offset"), -rows, columns);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  self.offset += row * self.strides[dims[0]] + column * self.strides[dims[1]];
  insert(self, self.rank(), std::min(rows - row, columns - column),
         self.strides[dims[0]] + self.strides[dims[1]]);
  drop(self, std::max(dims[0], dims[1]));
  drop(self, std::min(dims[0], dims[1]));
  return self;
}

Geometry expand(const Args& args, Geometry self) {
  const Shape sizes = args.integers("size");
  const int64_t added = std::ssize(sizes) - self.rank();
  require(added >= 0, "size must have at least {} dimensions, got {}", self.rank(), bracketed(sizes));
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (dim < added) insert(self, dim, 1, 0);
    if (sizes[dim] == self.sizes[dim] || (sizes[dim] == -1 && dim >= added)) continue;
    require(self.sizes[dim] == 1 && sizes[dim] >= 0, "dimension {} cannot grow from {} to {}", dim,
            self.sizes[dim], sizes[dim]);
    self.sizes[dim] = sizes[dim];
    self.strides[dim] = 0;
  }
  return self;
}

Geometry select(const Args& args, Geometry self) {
  const int64_t dim = existing_dim(args.integer("dim"), self.rank());
  const int64_t size = self.sizes[dim];
  const int64_t index = args.integer("index");
  require(index >= -size && index < size, "index {} is outside a dimension of size {}", index, size);
  narrow(self, dim, index < 0 ? index + size : index, 1);
  drop(self, dim);
  return self;
}

Geometry slice(const Args& args, Geometry self) {
  const int64_t dim = existing_dim(args.integer("dim"), self.rank());
  const int64_t step = args.integer("step");
  require(step > 0, "step must be positive, got {}", step);
  const int64_t size = self.sizes[dim];
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t given = args.has(name) ? args.integer(name) : otherwise;
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  const int64_t start = bound("start", 0);
  const int64_t span = bound("end", size) - start;
  narrow(self, dim, start, span > 0 ? (span - 1) / step + 1 : 0, step);
  return self;
}

Geometry squeeze(const Args& args, Geometry self) {
  const Shape dims = distinct_dims(args.integers("dim"), self.rank());
  for (int64_t dim = self.rank() - 1; dim >= 0; --dim) {
    if (self.sizes[dim] == 1 && (!args.has("dim") || std::ranges::count(dims, dim) > 0)) drop(self, dim);
  }
  return self;
}

Geometry transpose(const Args& args, Geometry self) {
  const int64_t a = wrap_dim(args.integer("dim0"), self.rank());
  const int64_t b = wrap_dim(args.integer("dim1"), self.rank());
  if (a == b) return self;
  std::swap(self.sizes[a], self.sizes[b]);
  std::swap(self.strides[a], self.strides[b]);
  return self;
}

Geometry windows(Geometry self, int64_t dim, int64_t size, int64_t step) {
  dim = wrap_dim(dim, self.rank());
  const int64_t length = self.rank() == 0 ? 1 : self.sizes[dim];
  require(size >= 0 && size <= length, "size must lie in [0, {}], got {}", length, size);
  require(step > 0, "step must be positive, got {}", step);
  if (self.rank() == 0) return {{size}, {1}, self.offset};
  insert(self, self.rank(), size, self.strides[dim]);
  narrow(self, dim, 0, (length - size) / step + 1, step);
  return self;
}

Geometry unfold(const Args& args, Geometry self) {
  return windows(std::move(self), args.integer("dimension"), args.integer("size"), args.integer("step"));
}

Geometry unsqueeze(const Args& args, Geometry self) {
  insert(self, wrap_dim(args.integer("dim"), self.rank() + 1), 1, 1);
  return self;
}

}  // namespace views

Formula viewed(View view) {
  return [view](const Args& args) {
    const Array& x = args.tensor("self");
    return outputs(shown(x, view(args, Geometry::dense(x.sizes))));
  };
}

Formula view_replaced(View view) {
  return [view](const Args& args) {
    const Array& x = args.tensor("self");
    const Array& src = args.tensor("src");
    const Geometry part = view(args, Geometry::dense(x.sizes));
    require(src.sizes == part.sizes, "src must have sizes {}, got {}", bracketed(part.sizes),
            bracketed(src.sizes));
    const Output values = conversion(src, x.dtype);
    if (!values.leeway.empty()) throw Undefined("self cannot hold the values of src");
    return outputs(overwritten(x, part.places(), values.value));
  };
}

Outputs split_with_sizes(const Args& args) {
  const Array& x = args.tensor("self");
  const int64_t dim = existing_dim(args.integer("dim"), x.rank());
  Outputs pieces;
  int64_t start = 0;
  for (const int64_t length : args.integers("split_sizes")) {
    require(length >= 0 && length <= x.sizes[dim] - start,
            "a piece of {} does not fit in the {} that are left", length, x.sizes[dim] - start);
    Geometry piece = Geometry::dense(x.sizes);
    narrow(piece, dim, start, length);
    pieces.push_back({.value = shown(x, piece)});
    start += length;
  }
  require(start == x.sizes[dim], "split_sizes must add up to {}, got {}", x.sizes[dim], start);
  return pieces;
}

Outputs as_strided(const Args& args) {
  const Array& x = args.tensor("self");
  const Geometry view = {args.integers("size"), args.integers("stride"),
                         args.has("storage_offset") ? args.integer("storage_offset") : x.offset};
  require(view.sizes.size() == view.strides.size(), "size and stride must have one length");
  require_natural(view.sizes, "size");
  require_natural(view.strides, "stride");
  require_natural({view.offset}, "storage_offset");
  const int64_t stored = x.numel() == 0 ? x.offset : storage_end(Geometry::of(x));
  require(numel(view.sizes) == 0 || storage_end(view) <= stored,
          "the view ends past the storage's {} elements", stored);
  return outputs(from_storage(x, view));
}

Geometry resized(const Args& args) {
  const Array& x = args.tensor("self");
  const Shape sizes = args.integers("size");
  require_natural(sizes, "size");
  if (numel(sizes) == INT64_MAX) throw Undefined("the number of elements overflows");
  if (sizes == x.sizes && !args.has("memory_format")) return Geometry::of(x);
  const std::string format = memory_format(args, std::ssize(sizes), "contiguous");
  require(format != "preserve", "memory_format must name a layout");
  return {sizes, format_strides(sizes, format), x.offset};
}

Outputs resize(const Args& args) { return outputs(from_storage(args.tensor("self"), resized(args))); }

Outputs local_scalar_dense(const Args& args) {
  Array x = args.tensor("self");
  require(x.numel() > 0, "self must have an element");
  if (x.numel() > 1) throw Undefined("item() refuses several elements before it calls this op");
  x.sizes.clear();
  x.strides.clear();
  if (x.dtype == DType::boolean) return outputs(std::move(x));
  x.dtype = is_whole(x.dtype) ? DType::int64 : is_complex(x.dtype) ? DType::complex128 : DType::float64;
  return outputs(std::move(x));
}

Outputs sym_is_contiguous(const Args& args) {
  const Geometry x = Geometry::of(args.tensor("self"));
  const std::string& format = args.word("memory_format");
  if (format == "preserve") throw Undefined("preserve names no layout");
  if (format != "contiguous" && x.rank() != (format == "channels_last" ? 4 : 5))
    return number(0, DType::boolean);
  if (numel(x.sizes) == 0) {
    if (format != "contiguous") throw Undefined("an empty tensor's strides address nothing");
    return number(1, DType::boolean);
  }
  const Shape strides = format_strides(x.sizes, format);
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (x.sizes[dim] > 1 && x.strides[dim] != strides[dim]) return number(0, DType::boolean);
  }
  return number(1, DType::boolean);
}

Outputs sym_numel(const Args& args) { return number(args.tensor("self").numel()); }

Outputs sym_size(const Args& args) {
  const Array& x = args.tensor("self");
  return number(x.sizes[existing_dim(args.integer("dim"), x.rank())]);
}

Outputs sym_storage_offset(const Args& args) { return number(args.tensor("self").offset); }

Outputs sym_stride(const Args& args) {
  const Geometry x = Geometry::of(args.tensor("self"));
  return number(x.strides[existing_dim(args.integer("dim"), x.rank())]);
}

std::string memory_format(const Args& args, int64_t rank, const std::string& otherwise) {
  std::string format = args.has("memory_format") ? args.word("memory_format") : otherwise;
  require(format != "channels_last" || rank == 4, "channels_last needs 4 dimensions, got {}", rank);
  require(format != "channels_last_3d" || rank == 5, "channels_last_3d needs 5 dimensions, got {}", rank);
  return format;
}

Shape distinct_dims(Shape dims, int64_t rank) {
  for (int64_t& dim : dims) dim = wrap_dim(dim, rank);
  for (const int64_t dim : dims)
    require(std::ranges::count(dims, dim) == 1, "dimension {} is named twice", dim);
  return dims;
}

}  // namespace crossref::reference
