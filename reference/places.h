// Moving elements of any dtype. An element's place is its row-major index.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// The place from which picked() takes a zero.
inline constexpr int64_t nowhere = -1;

/// Which elements of a storage a tensor shows.
struct Geometry {
  Shape sizes;
  Shape strides;
  int64_t offset = 0;

  static Geometry dense(const Shape& sizes) { return {sizes, contiguous_strides(sizes)}; }
  /// How `x` lies in the kernel's memory.
  static Geometry of(const Array& x);

  [[nodiscard]] int64_t rank() const { return std::ssize(sizes); }
  /// Where each element lies, in row-major order. Throws TooLarge.
  [[nodiscard]] Shape places() const;
};

/// Both arrays have one dtype.
void copy_elements(const Array& from, int64_t start, int64_t count, Array& to, int64_t at);

/// An array of these sizes, with the elements of `x` at `places`.
Array picked(const Array& x, const Shape& sizes, const Shape& places);

/// `x` with element `i` of `values` at `places[i]`. Both arrays have one dtype.
Array overwritten(Array x, const Shape& places, const Array& values);

/// The places of the elements that are not zero. NaN is one of them.
Shape nonzero_places(const Array& x);

/// As cast(), but either type may be complex. A real type keeps the real part, and bool looks at both.
Array converted(const Array& x, DType dtype);

/// converted(), with the elements left open whose conversion is not defined. Throws Uncovered for uint64.
Output conversion(const Array& x, DType dtype);

/// A Scalar argument, or a tensor without dimensions, as one element of `dtype`. Throws Undefined if that
/// cannot hold it.
Array single_element(const Args& args, std::string_view name, DType dtype);

void require_same_dtype(const Args& args, std::string_view a, std::string_view b);

/// The argument, which must be int64 or int32.
const Array& index_argument(const Args& args, std::string_view name);

}  // namespace crossref::reference
