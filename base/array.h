// A tensor as a reference sees it: float64 or exact integers, in row-major order.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"

namespace crossref::inline base {

/// Thrown when an array would exceed the memory limit. The case is then skipped.
struct TooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The most bytes that one tensor may take, as the kernel or the reference holds it.
int64_t& memory_limit();

struct Array {
  DType dtype = DType::float64;  ///< The tensor's type. A result's values are not rounded to it.
  Shape sizes;
  /// An input's strides in the kernel's memory. The data here is always row-major.
  Shape strides;
  std::vector<double> real;    ///< For floating types. A complex element is a real and an imaginary part.
  std::vector<int64_t> whole;  ///< For bool and integer types.
  int64_t offset = 0;          ///< An input's storage offset, in elements.

  /// Throws TooLarge if the array would exceed the memory limit.
  static Array zeros(DType dtype, Shape sizes);

  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  [[nodiscard]] int64_t numel() const { return crossref::numel(sizes); }
  /// Element `i` of any real type.
  [[nodiscard]] double at(int64_t i) const { return whole.empty() ? real[i] : static_cast<double>(whole[i]); }
};

/// Converts the array to another dtype by rounding, wrapping or truncating towards zero. A floating value
/// that an integer type cannot hold gives an unspecified result.
Array cast(const Array& array, DType dtype);

/// Copies the elements that as_strided() with these arguments would select from `array`'s row-major data.
Array strided_copy(const Array& array, const Shape& sizes, const Shape& strides, int64_t offset = 0);

/// Dimension `d` of the result is dimension `order[d]` of `array`.
Array permuted(const Array& array, const Shape& order);

}  // namespace crossref::inline base
