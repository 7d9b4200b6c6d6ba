// Reads one tensor of a safetensors file: an 8-byte length, a JSON header of that length, and raw elements.
#pragma once

#include <cstddef>
#include <vector>

#include "opinfo/case.h"

namespace crossref {

/// Throws InputError unless the file holds the whole tensor, with this dtype and these sizes.
void check_stored(const StoredTensor& stored, DType dtype, const Shape& sizes);

/// The tensor's elements in row-major order. Throws as check_stored() does.
std::vector<std::byte> read_stored(const StoredTensor& stored, DType dtype, const Shape& sizes);

}  // namespace crossref
