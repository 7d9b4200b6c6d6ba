// What arithmetic.h and the simulator's runtime share about conversions of floats that are out of range.
#pragma once

#include <cstdint>

namespace crossref::sim::abi {

/// The next conversion instruction whose result is `found` gives `wanted` instead. Both are then set to 0.
struct Repair {
  std::uint64_t found, wanted;
};

/// For x86's instructions with a result of 32 bits, and of 64.
struct Repairs {
  Repair narrow, wide;
};

/// `conversion` and `value` are the arguments of UBSan's hook. Does nothing in host code.
[[gnu::visibility("default")]] void plan_repair(const void* conversion, std::uint64_t value, int warp_size,
                                                Repairs* repairs);

/// Whether the caller is device code.
[[gnu::visibility("default")]] bool in_kernel();

}  // namespace crossref::sim::abi
