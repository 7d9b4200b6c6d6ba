#include "sim/memory/launch_limits.h"

#include <algorithm>
#include <limits>

namespace crossref::sim {

std::string Dim3::describe() const {
  return "(" + std::to_string(x) + "," + std::to_string(y) + "," + std::to_string(z) + ")";
}

std::string why_illegal(const LaunchShape& shape) {
  const bool amd = shape.warp_size == 64;
  const Dim3 &grid = shape.grid, &block = shape.block;
  if (std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) == 0) {
    return "no size may be 0: return before the launch when there is nothing to do";
  }
  if (std::max({block.x, block.y, block.z}) > max_threads || block.count() > max_threads) {
    return "a block may have 1024 threads";
  }
  if (!amd && block.z > 64) return "blockDim.z may be 64 at most";
  if (shape.kernel_max_threads != 0 && block.count() > shape.kernel_max_threads) {
    return "its __launch_bounds__ allow " + std::to_string(shape.kernel_max_threads) + " threads";
  }
  if (grid.y > 65535 || grid.z > 65535) return "gridDim.y and gridDim.z may be 65535 at most";
  if (grid.x > std::numeric_limits<int>::max()) return "gridDim.x may be 2^31 - 1 at most";
  if (amd && (std::uint64_t{grid.x} * block.x) >> 32 != 0) return "gridDim.x * blockDim.x must be below 2^32";

  const auto too_much = [&](std::size_t limit, const std::string& hint) {
    return "it needs " + std::to_string(shape.static_shared) + " bytes of static and " +
           std::to_string(shape.dynamic_shared) + " of dynamic shared memory, but may have " +
           std::to_string(limit) + hint;
  };
  const auto exceeds = [&](std::size_t limit) {
    return shape.dynamic_shared > limit || shape.static_shared > limit - shape.dynamic_shared;
  };
  const std::size_t most = amd ? 64 << 10 : shape.most_shared, usual = amd ? most : 48 << 10;
  if (exceeds(most)) return too_much(most, "");
  if (!exceeds(usual) ||
      (shape.static_shared <= usual && shape.dynamic_shared <= shape.dynamic_shared_allowed))
    return "";
  return too_much(usual, " unless cudaFuncSetAttribute allows it more dynamic memory");
}

}  // namespace crossref::sim
