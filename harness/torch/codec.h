// Between Arrays and raw tensor memory. No LibTorch kernel takes part, since those are under test.
#pragma once

#include <cstddef>

#include "base/array.h"

namespace crossref::harness {

/// Writes each element to its place under `strides`. The values must be ones that the dtype holds.
void encode(const Array& array, const Shape& strides, std::byte* first);

/// Reads a tensor whose element [0, 0, ...] is at `first`. The result records `strides`.
Array decode(DType dtype, const Shape& sizes, const Shape& strides, const std::byte* first);

}  // namespace crossref::harness
