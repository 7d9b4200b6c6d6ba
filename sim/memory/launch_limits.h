// The shape of a launch, and the limits that a device sets on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "sim/memory/architecture.h"

namespace crossref::sim {

inline constexpr int max_threads = 1024;

struct Dim3 {
  unsigned x, y, z;

  [[nodiscard]] std::uint64_t count() const { return std::uint64_t{x} * y * z; }
  /// The coordinates of element `n` of a grid or block of this size, with x changing fastest.
  [[nodiscard]] Dim3 at(std::uint64_t n) const {
    return {static_cast<unsigned>(n % x), static_cast<unsigned>(n / x % y), static_cast<unsigned>(n / x / y)};
  }
  /// "(4,1,1)"
  [[nodiscard]] std::string describe() const;
};

struct LaunchShape {
  Dim3 grid{}, block{};
  int warp_size = 32;
  unsigned kernel_max_threads{};  ///< From __launch_bounds__, or 0.
  std::size_t static_shared{}, dynamic_shared{};
  std::size_t dynamic_shared_allowed{};  ///< By cudaFuncSetAttribute.
  std::size_t most_shared = architectures[0].most_shared_bytes;
};

/// Empty if the launch is legal. The limits are NVIDIA's for warps of 32, and those of gfx90a for warps
/// of 64.
std::string why_illegal(const LaunchShape& shape);

}  // namespace crossref::sim
