// The arithmetic of tensor cores, on tiles of 16 rows and 8 columns.
//
// The inner dimension is cut into slices of 16 bytes. A fragment is one register of a warp, and holds one
// slice of 8 rows of A or of 8 columns of B: lane 4r + w has word w of row or column r.
#pragma once

#include <array>

#include "sim/memory/architecture.h"
#include "sim/ptx/lanes.h"

namespace crossref::sim::ptx {

enum class Element : std::uint8_t { f16, bf16, tf32, e4m3, e5m2, f32, f64, s8, u8, s4, u4, b1, s32 };

inline constexpr u32 element_bits[] = {16, 16, 32, 8, 8, 32, 64, 8, 8, 4, 4, 1, 32};
constexpr u32 bits_of(Element element) { return element_bits[static_cast<int>(element)]; }
constexpr bool is_integer(Element element) { return element >= Element::s8; }
constexpr bool is_eight_bit_float(Element element) {
  return element == Element::e4m3 || element == Element::e5m2;
}

/// Of a floating-point element other than f64.
struct Encoding {
  u32 bits;
  i32 exponent_bits, fraction_bits;
  u32 least_special;  ///< Without its sign, the first code that is not finite.
};

inline constexpr Encoding encodings[] = {{16, 5, 10, 0x7c00}, {16, 8, 7, 0x7f80}, {32, 8, 10, 0x3fc00},
                                         {8, 4, 3, 0x7f},     {8, 5, 2, 0x7c},    {32, 8, 23, 0x7f800000}};
constexpr Encoding encoding_of(Element element) { return encodings[static_cast<int>(element)]; }

using Fragment = std::array<u32, warp_lanes>;

inline constexpr u32 slice_bits = 128, most_slices = 2;

/// How a card computes D = A * B + C for one tile.
struct TileProduct {
  Element a{}, b{}, sum{};
  u32 slices{};
  /// A step adds the products of so many slices to the sum, and rounds once.
  u32 slices_per_step{};
  /// The fraction bits that a term keeps once it is aligned to the largest, and those that a step's result
  /// keeps.
  i32 term_bits{}, sum_bits{};
  i32 zero_exponent{};  ///< A term that is zero counts as having it.
  bool saturates{};     ///< For integers.
  bool xors{};          ///< For single bits, in place of `and`.
  VectorLevel level{};

  /// The fragments of one tile of C or D.
  [[nodiscard]] u32 sum_fragments() const { return sum == Element::f16 ? 2 : 4; }
};

TileProduct tile_product(const Architecture& architecture, Element a, Element b, Element sum, u32 slices);

/// The fragments of a row of tiles. A tile's D may be any of its own operands, but none of a later tile's.
struct Tiles {
  u32 count{};
  const u32* const* a{};  ///< For each slice, rows 0 to 7 and then rows 8 to 15.
  const u32* const* b{};  ///< The slices of each tile in turn.
  /// For each tile, those two sets of rows for the even columns and then for the odd ones, or just once if a
  /// word holds two columns.
  const u32* const* c{};
  u32* const* d{};
};

void multiply_tiles(const TileProduct& product, const Tiles& tiles);

/// Its fast path for float32 sums. It stops at the first tile with a value that is very large, very small or
/// not finite, and returns how many it has done.
u32 multiply_ordinary_tiles(const TileProduct& product, const Tiles& tiles);

/// Transposes a fragment of 8 by 8 elements of 16 bits.
Fragment transposed(const Fragment& fragment);

}  // namespace crossref::sim::ptx
