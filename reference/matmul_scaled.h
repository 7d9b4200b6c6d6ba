// The product of two float8 or float4 matrices, each of which is multiplied by its scales first.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// Which elements of a factor share a scale. A row is one of `self`, or a column of `mat2`.
enum class Scaling : uint8_t {
  tensor,
  row,
  row_by_128,   ///< 128 consecutive elements of a row.
  tile_of_128,  ///< 128 of those in each of 128 consecutive rows.
  row_by_32,    ///< MX: the scales are e8m0, and swizzled.
  row_by_16,    ///< NVFP4: the scales are e4m3, and swizzled.
};

struct Scalings {
  Scaling a;
  Scaling b;
};

/// What the sizes and dtypes of a call of `_scaled_mm` mean. Throws Invalid if the op has no such scales.
Scalings scalings_of(const Args& args);

Outputs scaled_mm(const Args& args);

}  // namespace crossref::reference
