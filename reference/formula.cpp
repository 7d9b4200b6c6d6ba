#include "reference/formula.h"

#include <algorithm>

namespace crossref::reference {

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  require(dim >= -count && dim < count, "dim must lie in [{}, {}], got {}", -count, count - 1, dim);
  return dim < 0 ? dim + count : dim;
}

Shape broadcast_sizes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_sizes(b, a);
  Shape sizes = a;
  for (std::size_t dim = 0; dim < b.size(); ++dim) {
    int64_t& size = sizes[a.size() - b.size() + dim];
    if (size == 1) size = b[dim];
    if (b[dim] != size && b[dim] != 1)
      throw Invalid(text("sizes {} and {} do not broadcast", bracketed(a), bracketed(b)));
  }
  return sizes;
}

Array broadcast_to(const Array& array, const Shape& sizes) {
  if (array.sizes == sizes) return array;
  if (broadcast_sizes(array.sizes, sizes) != sizes) {
    throw Invalid(text("sizes {} do not broadcast to {}", bracketed(array.sizes), bracketed(sizes)));
  }
  Shape strides = contiguous_strides(array.sizes);
  for (int64_t dim = 0; dim < array.rank(); ++dim) {
    if (array.sizes[dim] == 1) strides[dim] = 0;
  }
  strides.insert(strides.begin(), sizes.size() - strides.size(), 0);
  return strided_copy(array, sizes, strides);
}

DType result_type(const Array& a, const Array& b) {
  // PyTorch defines few promotions for float8 and the wide unsigned types.
  if (a.dtype != b.dtype) {
    if (!is_complex(a.dtype)) require_common_dtype(a);
    if (!is_complex(b.dtype)) require_common_dtype(b);
  }
  if ((a.rank() == 0) == (b.rank() == 0)) return promote(a.dtype, b.dtype);
  const DType scalar = a.rank() == 0 ? a.dtype : b.dtype;
  const DType tensor = a.rank() == 0 ? b.dtype : a.dtype;
  if (is_complex(scalar) && is_floating(tensor)) {
    if (tensor == DType::float16) throw Uncovered("the formula does not cover complex32");
    return promote(DType::complex64, tensor);
  }
  return facts(scalar).category > facts(tensor).category ? promote(scalar, tensor) : tensor;
}

void require_common_dtype(const Array& array) {
  const DTypeFacts& type = facts(array.dtype);
  const bool common =
      is_whole(array.dtype) ? array.dtype <= DType::int64 : is_floating(array.dtype) && type.bytes > 1;
  if (!common) throw Uncovered(text("the formula does not cover {}", type.name));
}

DType dtype_argument(const Args& args, std::string_view name, DType otherwise) {
  if (!args.has(name)) return otherwise;
  const DType dtype = parse_dtype(args.word(name)).value();
  if (is_complex(dtype)) throw Uncovered("the result is complex");
  return dtype;
}

}  // namespace crossref::reference
