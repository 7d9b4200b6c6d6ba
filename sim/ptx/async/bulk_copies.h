// Carries out the copies that one thread makes of a whole tile.
#pragma once

#include <optional>

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// A copy that one thread makes of a run of bytes, or of a box of a tensor. Its operands are registers, of
/// which those that it lacks are 0, and its addresses are generic.
struct BulkCopy {
  u32 target{}, source{};  ///< For a tensor, the one in global memory is its tensor map.
  u32 size{}, mbarrier{};
  u32 blocks{};  ///< The mask of the blocks that it is sent to.
  std::vector<u32> coordinates;
  bool is_im2col{};
  std::vector<u32> offsets;  ///< Of an im2col load.
  std::vector<u32> values;   ///< What st.async stores, in place of a source.
  Type type;
  std::optional<Reduction> reduction;
  std::uint16_t read_site{}, write_site{}, map_site{}, mbarrier_site{};
};

/// An Effect, whose detail is a BulkCopy.
void run_bulk_copy(Machine& machine, Warp& warp, const Instruction& instruction, Mask lanes);

}  // namespace crossref::sim::ptx
