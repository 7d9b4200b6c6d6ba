// The asynchronous side of wgmma: what a product in flight holds on to, and the waits that end it. Each warp
// computes its 16 rows as soon as it issues the product.
#pragma once

#include <span>

#include "sim/ptx/decoder.h"
#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

/// Decodes wgmma.fence, wgmma.commit_group and wgmma.wait_group. Returns false for any other wgmma.
bool decode_product_order(Decoder& decoder);

/// Call it while decoding wgmma.mma_async, before emitting the instruction that computes. `fragments` are A's
/// registers, if it has any. Returns the site for read_operand().
std::uint16_t begin_product(Decoder& decoder, std::span<const Register> accumulators,
                            std::span<const Register> fragments);

/// Checks the reads of the product that the warp has just begun, and copies 16 bytes to `out` from each
/// address in shared memory.
void read_operand(Machine& machine, Warp& warp, std::uint16_t site, std::span<const u32> addresses,
                  std::byte* out);

/// For a warp at wgmma.wait_group. Returns false while it has to wait for the other warps of its warpgroup.
bool pass_product_wait(Machine& machine, Warp& warp, const Instruction& wait);

}  // namespace crossref::sim::ptx
