// What the decoders of the matrix instructions share.
#pragma once

#include <vector>

#include "sim/ptx/decoder.h"
#include "sim/ptx/machine.h"
#include "sim/ptx/tensor/tiles.h"

namespace crossref::sim::ptx {

struct MatrixShape {
  u32 m{}, n{}, k{};

  bool operator==(const MatrixShape&) const = default;
};

/// A modifier such as .m16n8k16.
MatrixShape take_matrix_shape(Decoder& decoder);
/// The shape of a wmma.
MatrixShape take_wmma_shape(Decoder& decoder);
/// Every modifier that is a type, in their order.
std::vector<Element> take_elements(Decoder& decoder);
/// The first .row or .col that is left. Returns true for .row.
bool take_layout(Decoder& decoder);

/// Whether a tensor core multiplies these types into such a sum.
bool can_multiply(Element a, Element b, Element sum);

/// Takes `.sync.aligned`, and makes the lanes of the warp wait for each other. Call it before anything else
/// is emitted. The instruction's effect must then call require_whole_warp().
void converge_warp(Decoder& decoder);
[[noreturn]] void halt_at_partial_warp(Machine& machine, const Warp& warp, const Instruction& instruction,
                                       Mask lanes);
inline void require_whole_warp(Machine& machine, const Warp& warp, const Instruction& instruction,
                               Mask lanes) {
  if (lanes != every_lane) halt_at_partial_warp(machine, warp, instruction, lanes);
}

using Registers = std::vector<Register>;

/// The `count` registers of an operand in braces, which hold such elements.
Registers fragment_sources(Decoder& decoder, std::size_t operand, std::size_t count, Element element);
Registers fragment_destinations(Decoder& decoder, std::size_t operand, std::size_t count, Element element);

/// Puts the registers of C or D from the order of PTX into that of multiply_tiles().
Registers in_tile_order(Registers sums, const TileProduct& product);

template <std::size_t most>
std::array<u32*, most> fragments_in(const Warp& warp, const Registers& registers) {
  std::array<u32*, most> fragments;
  for (std::size_t i = 0; i < registers.size(); ++i) fragments[i] = warp.values<u32>(registers[i].offset);
  return fragments;
}

void decode_mma(Decoder& decoder);
void decode_wmma_product(Decoder& decoder);
void decode_wgmma(Decoder& decoder);
/// ldmatrix and stmatrix.
void decode_matrix_rows(Decoder& decoder);
void decode_matrix_transpose(Decoder& decoder);
void decode_wmma_access(Decoder& decoder, bool stores);

}  // namespace crossref::sim::ptx
