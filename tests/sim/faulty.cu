// Planted faults. The line of each ends with its name, and sound.cu holds the same idioms done right.
#include <cuda_fp16.h>

#include <cub/cub.cuh>

#include "tests/sim/specimen.cuh"

namespace {

__global__ void reverse_without_barrier(float* x) {
  __shared__ float s[128];
  s[threadIdx.x] = x[threadIdx.x];  // missing_barrier
  x[threadIdx.x] = s[127 - threadIdx.x];
}
FAULTY(missing_barrier, shared_race, reverse_without_barrier<<<1, 128>>>(counting(128)))

__global__ void tiles_without_closing_barrier(const float* x, float* y) {
  __shared__ float tile[128];
  float total = 0;
  for (int start = 0; start < 256; start += 128) {
    tile[threadIdx.x] = x[start + threadIdx.x];  // tile_overwritten_while_read
    __syncthreads();
    for (int i = 0; i < 128; ++i) total += tile[i];
  }
  y[threadIdx.x] = total;
}
FAULTY(tile_overwritten_while_read, shared_race,
       tiles_without_closing_barrier<<<1, 128>>>(counting(256), Floats(128)))

__global__ void volatile_tail(float* x) {
  __shared__ float memory[64];
  volatile float* s = memory;
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  for (int offset = 16; offset > 0 && threadIdx.x < 32; offset /= 2) {
    s[threadIdx.x] += s[threadIdx.x + offset];  // assumes_lockstep
  }
  if (threadIdx.x == 0) x[0] = s[0];
}
FAULTY(assumes_lockstep, shared_race, volatile_tail<<<1, 64>>>(counting(64)))

__global__ void syncwarp_between_warps(float* x) {
  __shared__ float s[128];
  s[threadIdx.x] = x[threadIdx.x];
  __syncwarp();
  if (threadIdx.x >= 64) x[threadIdx.x] = s[threadIdx.x - 64];  // syncwarp_across_warps
}
FAULTY(syncwarp_across_warps, shared_race, syncwarp_between_warps<<<1, 128>>>(counting(128)))

__global__ void syncwarp_of_halves(float* x) {
  __shared__ float s[32];
  s[threadIdx.x] = x[threadIdx.x];
  __syncwarp(threadIdx.x < 16 ? 0xffffULL : 0xffff0000ULL);
  x[threadIdx.x] = s[threadIdx.x ^ 16];  // syncwarp_leaves_out_the_writer
}
FAULTY(syncwarp_leaves_out_the_writer, shared_race, syncwarp_of_halves<<<1, 32>>>(counting(32)))

__global__ void count_and_read(int* total) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  if (threadIdx.x == 0) *total = count;  // read_during_atomics
}
FAULTY(read_during_atomics, shared_race, count_and_read<<<1, 128>>>(Ints(1)))

__global__ void reduce_twice(float* x) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  const float sum = Reduce(storage).Sum(x[threadIdx.x]);
  const float squares = Reduce(storage).Sum(x[threadIdx.x] * x[threadIdx.x]);  // cub_storage_reused
  if (threadIdx.x == 0) x[0] = squares / sum;
}
FAULTY(cub_storage_reused, shared_race, reduce_twice<<<1, 128>>>(counting(128)))

__global__ void add_to_total(const float* x, float* total) {
  if (threadIdx.x == 0) *total += x[blockIdx.x];  // sum_without_atomic
}
FAULTY(sum_without_atomic, global_race, add_to_total<<<4, 32>>>(counting(4), Floats(1)))

__global__ void shift_in_place(float* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float next = i < 127 ? x[i + 1] : 0;
  __syncthreads();
  x[i] = next;  // barrier_does_not_span_blocks
}
FAULTY(barrier_does_not_span_blocks, global_race, shift_in_place<<<2, 64>>>(counting(128)))

__global__ void clear_then_add(float* total) {
  if (blockIdx.x == 0) *total = 0;
  atomicAdd(total, 1.0f);  // cleared_by_another_block
}
FAULTY(cleared_by_another_block, global_race, clear_then_add<<<2, 1>>>(Floats(1)))

__global__ void last_block_without_fence(float* partial, unsigned* done) {
  partial[blockIdx.x] = blockIdx.x + 1;
  if (atomicAdd(done, 1) == gridDim.x - 1) partial[gridDim.x] = partial[0];  // flag_without_fence
}
FAULTY(flag_without_fence, global_race, last_block_without_fence<<<3, 1>>>(Floats(4), Array<unsigned>(1)))

__global__ void last_block_with_narrow_fence(float* partial, unsigned* done) {
  partial[blockIdx.x] = blockIdx.x + 1;
  __threadfence_block();
  if (atomicAdd(done, 1) == gridDim.x - 1) partial[gridDim.x] = partial[0];  // fence_too_narrow
}
FAULTY(fence_too_narrow, global_race, last_block_with_narrow_fence<<<3, 1>>>(Floats(4), Array<unsigned>(1)))

__global__ void pair_over_neighbour(__half* y) {
  if (threadIdx.x == 0) *reinterpret_cast<__half2*>(y) = __floats2half2_rn(1, 2);
  if (threadIdx.x == 1) y[1] = __float2half(3);  // wide_and_narrow_writes
}
FAULTY(wide_and_narrow_writes, global_race, pair_over_neighbour<<<1, 2>>>(Array<__half>(2)))

__global__ void barrier_under_condition(float* x) {
  __shared__ float s[128];
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  for (int half = 64; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      s[threadIdx.x] += s[threadIdx.x + half];
      __syncthreads();  // barrier_in_branch
    }
  }
  if (threadIdx.x == 0) x[0] = s[0];
}
FAULTY(barrier_in_branch, divergent_barrier, barrier_under_condition<<<1, 128>>>(counting(128)))

__global__ void barrier_in_uneven_loop(float* x, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    x[i] *= 2;
    __syncthreads();  // barrier_in_ragged_loop
  }
}
FAULTY(barrier_in_ragged_loop, divergent_barrier, barrier_in_uneven_loop<<<1, 64>>>(counting(100), 100))

__device__ void store_and_wait(float* x, float value) {
  x[threadIdx.x] = value;
  __syncthreads();  // barrier_by_two_paths
}
__global__ void barrier_in_both_branches(float* x) {
  if (threadIdx.x < 64) {
    store_and_wait(x, 1);
  } else {
    store_and_wait(x, 2);
  }
}
FAULTY(barrier_by_two_paths, divergent_barrier, barrier_in_both_branches<<<1, 128>>>(Floats(128)))

__global__ void more_partials_than_warps(float* x) {
  __shared__ float partial[32];
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = 1;
  __syncthreads();
  if (threadIdx.x < 32) x[threadIdx.x] = partial[threadIdx.x];  // unset_partials
}
FAULTY(unset_partials, unset_shared, more_partials_than_warps<<<1, 128>>>(Floats(32)))

__global__ void set_by_first_block_only(float* x) {
  extern __shared__ float scale[];
  if (blockIdx.x == 0) scale[0] = 2;
  __syncthreads();
  x[blockIdx.x] = scale[0];  // left_by_earlier_block
}
FAULTY(left_by_earlier_block, unset_shared, set_by_first_block_only<<<2, 1, 4>>>(Floats(2)))

__global__ void histogram_not_cleared(int* y) {
  __shared__ int bins[4];
  y[threadIdx.x] = atomicAdd(&bins[threadIdx.x % 4], 1);  // atomic_on_unset
}
FAULTY(atomic_on_unset, unset_shared, histogram_not_cleared<<<1, 32>>>(Ints(32)))

__global__ void write_one_too_many(float* y, int n) {
  if (threadIdx.x <= n) y[threadIdx.x] = 1;  // write_past_end
}
FAULTY(write_past_end, out_of_bounds, write_one_too_many<<<1, 64>>>(Floats(50), 50))

__global__ void difference(const float* x, float* y) {
  y[threadIdx.x] = x[threadIdx.x] - x[static_cast<int>(threadIdx.x) - 1];  // read_before_start
}
FAULTY(read_before_start, out_of_bounds, difference<<<1, 32>>>(counting(32), Floats(32)))

__global__ void vector_over_tail(const float* x, float* y) {
  const float4 v = reinterpret_cast<const float4*>(x)[threadIdx.x];  // vector_load_past_end
  y[threadIdx.x] = v.x + v.y;
}
FAULTY(vector_load_past_end, out_of_bounds, vector_over_tail<<<1, 2>>>(counting(6), Floats(2)))

__global__ void copy_too_much(const float* x, float* y, int n) {
  memcpy(y, x, n * sizeof(float));  // memcpy_past_end
}
FAULTY(memcpy_past_end, out_of_bounds, copy_too_much<<<1, 1>>>(counting(9), Floats(8), 9))

__global__ void small_static_tile(float* x) {
  __shared__ float before[64], tile[64], after[64];
  before[threadIdx.x % 64] = after[threadIdx.x % 64] = 0;
  tile[threadIdx.x] = x[0];  // static_shared_overrun
  __syncthreads();
  x[0] = before[threadIdx.x % 64] + tile[threadIdx.x % 64] + after[threadIdx.x % 64];
}
FAULTY(static_shared_overrun, out_of_bounds, small_static_tile<<<1, 65>>>(Floats(1)))

__global__ void fill_dynamic(float* x) {
  extern __shared__ float row[];
  row[threadIdx.x] = x[0];  // dynamic_size_in_elements
}
FAULTY(dynamic_size_in_elements, out_of_bounds, fill_dynamic<<<1, 64, 64>>>(Floats(1)))

__global__ void scale_by(float* x, const float* scale) {
  x[0] *= *scale;  // host_pointer
}
FAULTY(host_pointer, out_of_bounds, const float two = 2; scale_by<<<1, 1>>>(Floats(1), &two))

__global__ void add_bias(float* x, const float* bias) {
  x[0] += bias[threadIdx.x];  // null_pointer
}
FAULTY(null_pointer, out_of_bounds, add_bias<<<1, 1>>>(Floats(1), NULL))

__global__ void vector_rows(const float* x, float* y, int width) {
  const float4 v = *reinterpret_cast<const float4*>(x + blockIdx.x * width);  // odd_row_vector_load
  y[blockIdx.x] = v.x + v.y + v.z + v.w;
}
FAULTY(odd_row_vector_load, misaligned, vector_rows<<<2, 1>>>(counting(10), Floats(2), 5))

__global__ void pair_store(__half* y) {
  *reinterpret_cast<__half2*>(y + 1) = __floats2half2_rn(1, 2);  // odd_half2_store
}
FAULTY(odd_half2_store, misaligned, pair_store<<<1, 1>>>(Array<__half>(4)))

__global__ void doubles_after_floats(int floats) {
  extern __shared__ char bytes[];
  reinterpret_cast<double*>(bytes + floats * sizeof(float))[0] = 1;  // carved_shared_misaligned
}
FAULTY(carved_shared_misaligned, misaligned, doubles_after_floats<<<1, 1, 64>>>(3))

__global__ void half_mask_for_all(float* x) {
  x[threadIdx.x] = __shfl_xor_sync(0xffffULL, x[threadIdx.x], 1);  // caller_outside_mask
}
FAULTY(caller_outside_mask, warp_mask, half_mask_for_all<<<1, 32>>>(counting(32)))

__global__ void full_mask_before_barrier(float* x) {
  float v = x[threadIdx.x];
  if (threadIdx.x < 16) v = __shfl_xor_sync(all_lanes, v, 1);  // named_lane_at_barrier
  __syncthreads();
  x[threadIdx.x] = v;
}
FAULTY(named_lane_at_barrier, warp_mask, full_mask_before_barrier<<<1, 32>>>(counting(32)))

__global__ void full_mask_in_branch(float* x, int n) {
  if (threadIdx.x < n) {
    float v = x[threadIdx.x];
    for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(all_lanes, v, d);  // named_lane_branches_around
    if (threadIdx.x == 0) x[0] = v;
  }
}
FAULTY(named_lane_branches_around, warp_mask, full_mask_in_branch<<<1, 32>>>(counting(20), 20))

__global__ void maximum_of_short_warp(float* x) {
  float v = x[threadIdx.x];
  for (int d = 16; d > 0; d /= 2) v = fmaxf(v, __shfl_down_sync(all_lanes, v, d));  // missing_lane_is_used
  if (threadIdx.x == 0) x[0] = v;
}
FAULTY(missing_lane_is_used, warp_mask, maximum_of_short_warp<<<1, 20>>>(counting(20)))

__global__ void nothing() {}
__global__ void __launch_bounds__(128) bounded() {}
__global__ void large_tile() {
  __shared__ float tile[20000];
  tile[0] = 0;
}

// clang-format off
FAULTY(block_too_large, illegal_launch, nothing<<<1, dim3(64, 32)>>>())  // block_too_large
FAULTY(grid_y_too_large, illegal_launch, nothing<<<dim3(1, 65536), 1>>>())  // grid_y_too_large
FAULTY(empty_grid, illegal_launch, nothing<<<0, 32>>>())  // empty_grid
FAULTY(past_launch_bounds, illegal_launch, bounded<<<1, 256>>>())  // past_launch_bounds
FAULTY(too_much_dynamic, illegal_launch, nothing<<<1, 1, 100 << 10>>>())  // too_much_dynamic
FAULTY(too_much_static, illegal_launch, large_tile<<<1, 1>>>())  // too_much_static
// clang-format on

}  // namespace
