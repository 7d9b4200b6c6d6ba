// Converts between Arrays and raw tensor memory. It calls no LibTorch kernel, since those are under test.
#pragma once

#include <cstddef>

#include "base/array.h"

namespace crossref::harness {

/// Writes each element at its offset under `strides`. Every value must be representable in the dtype.
void encode(const Array& array, const Shape& strides, std::byte* first);

/// Reads a tensor whose element [0, 0, ...] is at `first`. The result records `strides`.
Array decode(DType dtype, const Shape& sizes, const Shape& strides, const std::byte* first);

}  // namespace crossref::harness
