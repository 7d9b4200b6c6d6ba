// Tensors whose words hold several 4-bit codes, and the scales of their blocks. Each function throws Invalid
// if its arguments do not fit each other.
#pragma once

#include <string>
#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

enum class PackedFormat : uint8_t {
  int4,   ///< Two's complement.
  uint4,  ///< From 0 to 15.
  mxfp4,  ///< e2m1, with an e8m0 scale for each 32.
  nvfp4,  ///< e2m1, with an e4m3 scale for each 16.
};

/// Where a word's values lie among its nibbles.
enum class NibbleOrder : uint8_t {
  low_first,
  high_first,
  awq,  ///< From the lowest nibble up, values 0, 2, 4, 6, 1, 3, 5 and 7.
};

/// In the order of the enumerators.
const std::vector<std::string>& packed_format_names();
const std::vector<std::string>& nibble_order_names();

struct Packing {
  PackedFormat format = PackedFormat::int4;
  int64_t dim = -1;  ///< The dimension along which a word's values lie.
  NibbleOrder order = NibbleOrder::low_first;
  bool swizzled = false;  ///< The scales lie as swizzled_place() says.

  [[nodiscard]] bool is_float4() const { return format >= PackedFormat::mxfp4; }
};

/// The number of codes in a word of this dtype.
int64_t codes_per_word(DType dtype, const Packing& packing);

/// The sizes of the values that a tensor of these sizes holds.
Shape unpacked_sizes(DType dtype, Shape sizes, const Packing& packing);

/// The number that each code stands for, in float64 and without any scale.
Array unpack(const Array& words, const Packing& packing);

/// Rounds to the nearest code, ties to even, and saturates. NaN becomes 0.
Array pack(const Array& values, DType dtype, const Packing& packing);

/// The scales in float64. Bytes are e4m3 for nvfp4, and e8m0 for mxfp4.
Array scale_values(const Array& scales, PackedFormat format);

/// Throws unless scales or zero points of sizes `scales` split values of sizes `values` into equal blocks.
/// They may lack the packed dimension, and then have one block along it.
void require_blocks(const Shape& values, const Shape& scales, const Packing& packing);

/// For each value, the row-major index of its block's scale.
Array scale_places(const Shape& values, const Shape& scales, const Packing& packing);

/// Where cuBLAS and CUTLASS keep the scale of a row's block, if each row has `blocks`: in tiles of 128 rows
/// by 4 blocks, each of which interleaves its four groups of 32 rows.
int64_t swizzled_place(int64_t row, int64_t block, int64_t blocks);

/// The number of scales in that layout, which pads them to whole tiles.
int64_t swizzled_count(int64_t rows, int64_t blocks);

}  // namespace crossref::reference
