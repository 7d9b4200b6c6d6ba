// Small arrays for tests of formulas.
#pragma once

#include <utility>
#include <vector>

#include "reference/formula.h"

namespace crossref::test {

/// A contiguous array of a floating dtype.
inline Array reals(const Shape& sizes, std::vector<double> values, DType dtype = DType::float32) {
  return {.dtype = dtype, .sizes = sizes, .strides = contiguous_strides(sizes), .real = std::move(values)};
}

/// A contiguous array of bool or an integer dtype.
inline Array wholes(const Shape& sizes, std::vector<int64_t> values, DType dtype = DType::int64) {
  return {.dtype = dtype, .sizes = sizes, .strides = contiguous_strides(sizes), .whole = std::move(values)};
}

}  // namespace crossref::test
