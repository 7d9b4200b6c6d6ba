// The arithmetic of tensor cores, on tiles of 16 rows and 8 columns.
//
// The inner dimension is cut into slices of 16 bytes. A fragment is one register of a warp, and holds one
// slice of 8 rows of A or of 8 columns of B: lane 4r + w has word w of row or column r.
#pragma once

#include <array>
#include <span>

#include "sim/memory/architecture.h"
#include "sim/ptx/program.h"

namespace crossref::sim::ptx {

enum class Element : std::uint8_t { f16, bf16, tf32, e4m3, e5m2, f32, f64, s8, u8, s4, u4, b1, s32 };

constexpr u32 bits_of(Element element) {
  constexpr u32 bits[] = {16, 16, 32, 8, 8, 32, 64, 8, 8, 4, 4, 1, 32};
  return bits[static_cast<int>(element)];
}
constexpr bool is_integer(Element element) { return element >= Element::s8; }
constexpr bool is_eight_bit_float(Element element) {
  return element == Element::e4m3 || element == Element::e5m2;
}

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

  /// The fragments of one tile of C or D.
  [[nodiscard]] u32 sum_fragments() const { return sum == Element::f16 ? 2 : 4; }
};

TileProduct tile_product(const Architecture& architecture, Element a, Element b, Element sum, u32 slices);

/// Adds A * B to a row of tiles. `a` has, for each slice, rows 0 to 7 and then rows 8 to 15. `b` has the
/// slices of each tile in turn. `sums` has, for each tile, those two sets of rows for the even columns and
/// then for the odd ones, or just once if a word holds two columns.
void multiply_tiles(const TileProduct& product, const Fragment* a, const Fragment* b,
                    std::span<Fragment> sums);

/// Transposes a fragment of 8 by 8 elements of 16 bits.
Fragment transposed(const Fragment& fragment);

}  // namespace crossref::sim::ptx
