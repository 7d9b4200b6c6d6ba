// The cards that the virtual GPU can stand for.
#pragma once

#include <array>
#include <cstddef>

namespace crossref::sim {

struct Architecture {
  const char* name;
  int number;  ///< Ten times the compute capability.
  unsigned multiprocessors;
  unsigned most_resident_threads, most_resident_blocks;  ///< On one multiprocessor.
  std::size_t most_shared_bytes;                         ///< For one block.
};

/// CUDA keeps this much of a multiprocessor's shared memory for each block.
inline constexpr std::size_t reserved_shared_bytes = 1024;

/// An A100, an L40S and an H100 SXM. The first is the default.
inline constexpr std::array<Architecture, 3> architectures{{{"sm_80", 80, 108, 2048, 32, 163 << 10},
                                                            {"sm_89", 89, 142, 1536, 24, 99 << 10},
                                                            {"sm_90", 90, 132, 2048, 32, 227 << 10}}};

}  // namespace crossref::sim
