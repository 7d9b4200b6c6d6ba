// Safetensors files: an 8-byte length, a JSON header of that length, and raw elements.
#pragma once

#include <cstddef>
#include <vector>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// The names of a file's tensors, and the dtype and sizes of one. Both throw InputError.
std::vector<std::string> stored_keys(const std::string& path);
TensorSpec describe_stored(const StoredTensor& stored);

struct NamedBytes {
  std::string key;
  DType dtype = DType::float32;
  Shape sizes;
  std::vector<std::byte> bytes;  ///< In row-major order.
};

/// The content of a file.
std::string write_safetensors(const std::vector<NamedBytes>& tensors);

/// Throws InputError unless the file holds the whole tensor, with this dtype and these sizes.
void check_stored(const StoredTensor& stored, DType dtype, const Shape& sizes);

/// The tensor's elements in row-major order. Throws as check_stored() does.
std::vector<std::byte> read_stored(const StoredTensor& stored, DType dtype, const Shape& sizes);

}  // namespace crossref::inline opinfo
