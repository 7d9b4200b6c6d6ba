// Helpers that move elements of any dtype. An element's "place" is its row-major index.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// A special place for which picked() gives zero.
inline constexpr int64_t nowhere = -1;

/// The sizes, strides and offset of a view into a storage.
struct Geometry {
  Shape sizes;
  Shape strides;
  int64_t offset = 0;

  static Geometry dense(const Shape& sizes) { return {sizes, contiguous_strides(sizes)}; }
  /// How `x` lies in the kernel's memory.
  static Geometry of(const Array& x);

  [[nodiscard]] int64_t rank() const { return std::ssize(sizes); }
  /// The storage offset of each element, in row-major order. Throws TooLarge.
  [[nodiscard]] Shape places() const;
};

/// Copies `count` elements from `start` in `from` to `at` in `to`. The arrays must have the same dtype.
void copy_elements(const Array& from, int64_t start, int64_t count, Array& to, int64_t at);

/// An array of these sizes, with the elements of `x` at `places`.
Array picked(const Array& x, const Shape& sizes, const Shape& places);

/// Returns `x` with element `i` of `values` written at `places[i]`. The arrays must have the same dtype.
Array overwritten(Array x, const Shape& places, const Array& values);

/// The places of the nonzero elements. NaN counts as nonzero.
Shape nonzero_places(const Array& x);

/// As cast(), but either type may be complex. A real type keeps the real part, and bool looks at both.
Array converted(const Array& x, DType dtype);

/// Like converted(), but an element whose conversion is undefined may have any value. Throws Uncovered for
/// uint64.
Output conversion(const Array& x, DType dtype);

/// A Scalar argument, or a tensor without dimensions, as one element of `dtype`. Throws Undefined if that
/// cannot hold it.
Array single_element(const Args& args, std::string_view name, DType dtype);

void require_same_dtype(const Args& args, std::string_view a, std::string_view b);

/// Returns the tensor argument, or throws Invalid if it is not int64 or int32.
const Array& index_argument(const Args& args, std::string_view name);

}  // namespace crossref::reference
