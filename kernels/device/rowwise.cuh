// The thread mapping of the kernels that work row by row.
//
// A row belongs to a team of blockDim.x lanes, a power of two from 1 to 512 that grows with the row's length,
// and a block holds blockDim.y teams. Lane i takes chunks i, i + blockDim.x, and so on. So a warp serves many
// short rows, or many warps one long row.
#pragma once

#include "kernels/device/chunk.cuh"

namespace fused {

constexpr int max_team = 512;

struct RowGrid {
  unsigned blocks;
  dim3 threads;
};

/// For at least one row.
template <class T>
RowGrid row_grid(int64_t rows, int64_t width) {
  constexpr int chunks_per_lane = 2;
  constexpr int usual_block = 256;
  int lanes = 1;
  while (lanes < max_team && lanes * chunks_per_lane * chunk_size<T> < width) lanes *= 2;
  int teams = 1;
  while (lanes * teams < widest_warp || (lanes * teams < usual_block && teams < rows)) teams *= 2;
  return {blocks_for(ceil_div(rows, teams)), dim3(lanes, teams)};
}

struct Row {
  int64_t index;
  int64_t length;
  bool leads;  ///< True in one lane of the team, which writes per-row results.

  /// Calls `visit(at, left)` for each of this lane's chunks, with its start and the number of elements left.
  template <int N, class Visit>
  FUSED_DEVICE void for_each_chunk(Visit visit) const {
    const int step = blockDim.x * N;
    for (int64_t at = threadIdx.x * N; at < length; at += step) visit(at, length - at);
  }
};

/// Calls `visit(row)` equally often in every thread of the block, so that it may reduce. A team past the last
/// row gets an empty one.
template <class Visit>
FUSED_DEVICE void for_each_row(int64_t rows, int64_t width, Visit visit) {
  const int64_t teams = static_cast<int64_t>(blockDim.y);
  for (int64_t first = blockIdx.x * teams; first < rows; first += gridDim.x * teams) {
    const int64_t index = first + threadIdx.y;
    const bool real = index < rows;
    visit(Row{real ? index : 0, real ? width : 0, real && threadIdx.x == 0});
  }
}

struct Plus {
  FUSED_DEVICE float operator()(float a, float b) const { return a + b; }
};

/// The maximum, ignoring NaN.
struct Larger {
  FUSED_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines each run of `lanes` lanes, a power of two within a warp. The whole warp must call it.
template <class Combine>
FUSED_DEVICE float reduce_lanes(float value, int lanes, Combine combine) {
  for (int bits = lanes / 2; bits > 0; bits /= 2) value = combine(value, shuffle_xor(value, bits));
  return value;
}

/// Combines the values of a team, and gives every lane the same result. The entire block must call it.
template <class Combine>
FUSED_DEVICE float reduce_team(float value, Combine combine) {
  __shared__ float of_warps[max_team / narrowest_warp];
  const int lanes = blockDim.x;
  value = reduce_lanes(value, lesser<int>(lanes, warpSize), combine);
  if (lanes <= warpSize) return value;

  const int warps = lanes / warpSize;
  float* ours = of_warps + threadIdx.y * warps;
  __syncthreads();  // Slower warps may still be reading the last reduction.
  if (threadIdx.x % warpSize == 0) ours[threadIdx.x / warpSize] = value;
  __syncthreads();
  value = ours[0];
  for (int warp = 1; warp < warps; ++warp) value = combine(value, ours[warp]);
  return value;
}

}  // namespace fused
