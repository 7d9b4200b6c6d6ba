// Cooperative groups: the block, its tiles within a warp, and reductions over a tile.
#pragma once

#include <crossref_sim/warp.h>

namespace cooperative_groups {

struct thread_block {
  static void sync() { __syncthreads(); }
  static unsigned thread_rank() { return crossref::sim::thread_number(); }
  static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
};

inline thread_block this_thread_block() { return {}; }

template <unsigned width, class Parent = void>
struct thread_block_tile {
  static_assert(width <= warpSize, "a tile that is wider than a warp cannot be simulated");

  unsigned parent_size;

  static constexpr unsigned size() { return width; }
  static constexpr unsigned num_threads() { return width; }
  static unsigned thread_rank() { return crossref::sim::thread_number() % width; }
  unsigned meta_group_size() const { return (parent_size + width - 1) / width; }
  unsigned meta_group_rank() const { return crossref::sim::thread_number() % parent_size / width; }

  static void sync() { __syncwarp(mask()); }
  static crossref::sim::LaneMask ballot(int predicate) {
    return __ballot_sync(mask(), predicate) >> first_lane();
  }
  static int any(int predicate) { return __any_sync(mask(), predicate); }
  static int all(int predicate) { return __all_sync(mask(), predicate); }

#define CROSSREF_SIM_TILE_SHUFFLE(name)                    \
  template <class T>                                       \
  static T name(T value, int operand) {                    \
    return __##name##_sync(mask(), value, operand, width); \
  }
  CROSSREF_SIM_TILE_SHUFFLE(shfl)
  CROSSREF_SIM_TILE_SHUFFLE(shfl_up)
  CROSSREF_SIM_TILE_SHUFFLE(shfl_down)
  CROSSREF_SIM_TILE_SHUFFLE(shfl_xor)
#undef CROSSREF_SIM_TILE_SHUFFLE

 private:
  static int first_lane() { return crossref::sim::lane_number() & -width; }
  static crossref::sim::LaneMask mask() {
    return ~crossref::sim::LaneMask{0} >> (warpSize - width) << first_lane();
  }
};

template <unsigned width, class Parent>
thread_block_tile<width> tiled_partition(const Parent& parent) {
  return {parent.size()};
}

template <class Group>
void sync(const Group& group) {
  group.sync();
}

#define CROSSREF_SIM_COMBINER(name, combined)         \
  template <class T>                                  \
  struct name {                                       \
    T operator()(T a, T b) const { return combined; } \
  };
CROSSREF_SIM_COMBINER(plus, a + b)
CROSSREF_SIM_COMBINER(less, b < a ? b : a)
CROSSREF_SIM_COMBINER(greater, a < b ? b : a)
#undef CROSSREF_SIM_COMBINER

template <unsigned width, class T, class Op>
T reduce(const thread_block_tile<width>& tile, T value, Op op) {
  for (unsigned offset = width / 2; offset > 0; offset /= 2) value = op(value, tile.shfl_xor(value, offset));
  return value;
}

}  // namespace cooperative_groups
