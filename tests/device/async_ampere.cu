// Kernels with sm_80's asynchronous copies and barriers, for test_async_faults.py. See async.cuh.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "async.cuh"

namespace cg = cooperative_groups;

/// Two stages, with cp.async's groups.
__global__ void groups(int* in, int* out, Change change) {
  __shared__ int tiles[2][tile_size];
  const int t = threadIdx.x;
  int sum = 0;
  for (int i = -1; i < rounds; ++i) {
    if (i + 1 < rounds) {
      int* to = &tiles[(i + 1) % 2][t];
      int* from = &in[(i + 1) * tile_size + t];
      __pipeline_memcpy_async(to, from, sizeof(int));  // @groups_copy
      if (change == "clears_target") *to = 0;          // @groups_clear_target
      if (change == "clears_source") *from = 0;        // @groups_clear_source
    }
    if (change != "no_commit" && !(change == "no_empty_group" && i + 1 == rounds)) __pipeline_commit();
    if (i < 0) continue;
    if (change == "barrier_before_wait") __syncthreads();
    if (change == "wait_leaves_two") {
      __pipeline_wait_prior(2);
    } else if (change != "no_wait") {
      __pipeline_wait_prior(1);
    }
    if (change == "warp_barrier" || change == "warp_reads_its_own") {
      __syncwarp();
    } else if (change != "no_barrier_after_wait" && change != "barrier_before_wait") {
      __syncthreads();
    }
    sum += tiles[i % 2][change == "warp_reads_its_own" ? t ^ 31 : mirrored(t)];  // @groups_read
    if (change != "no_barrier_before_copy") __syncthreads();
  }
  out[change == "warp_reads_its_own" ? t ^ 32 : t] = sum;
}

__device__ void fetch(int* to, const int* from) {
  __pipeline_memcpy_async(to, from, sizeof(int));  // @wrapped_copy
  __pipeline_commit();
}

/// One stage, with the copy in a function, as most kernels have it.
__global__ void wrapped(int* in, int* out, Change change) {
  __shared__ int tile[tile_size];
  for (int i = 0; i < rounds; ++i) {
    fetch(&tile[threadIdx.x], &in[i * tile_size + mirrored(threadIdx.x)]);  // @wrapped_call
    if (change != "no_wait") __pipeline_wait_prior(0);
    out[threadIdx.x] += tile[threadIdx.x];  // @wrapped_read
  }
}

/// Two stages, with libcu++'s pipeline, which is made of mbarriers.
__global__ void pipeline(int* in, int* out, Change change) {
  __shared__ int tiles[2][tile_size];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const cg::thread_block block = cg::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int i = -1; i < rounds; ++i) {
    if (i + 1 < rounds) {
      pipe.producer_acquire();
      const int* from = in + (i + 1) * tile_size;
      cuda::memcpy_async(block, tiles[(i + 1) % 2], from, tile_bytes, pipe);  // @pipeline_copy
      pipe.producer_commit();
    }
    if (i < 0) continue;
    if (change != "reads_before_wait") pipe.consumer_wait();
    if (change == "releases_before_read") pipe.consumer_release();
    sum += tiles[i % 2][mirrored(threadIdx.x)];  // @pipeline_read
    if (change == "reads_before_wait") pipe.consumer_wait();
    if (change != "releases_before_read") pipe.consumer_release();
  }
  out[threadIdx.x] = sum;
}

/// One stage, with libcu++'s barrier.
__global__ void barrier(int* in, int* out, Change change) {
  __shared__ int tile[tile_size];
  __shared__ cuda::barrier<cuda::thread_scope_block> landed;
  const int count = change == "count_too_high" ? tile_size + 1 : change == "count_too_low" ? 32 : tile_size;
  if (threadIdx.x == 0) init(&landed, count);  // @barrier_init
  if (change != "init_not_visible") __syncthreads();
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    const int* from = in + i * tile_size;
    cuda::memcpy_async(cg::this_thread_block(), tile, from, tile_bytes, landed);  // @barrier_copy
    auto token = landed.arrive();                                                 // @barrier_arrive
    if (change != "reads_before_wait") landed.wait(std::move(token));             // @barrier_wait
    sum += tile[mirrored(threadIdx.x)];                                           // @barrier_read
    if (change == "reads_before_wait") landed.wait(std::move(token));
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

// Macros, so that a report gives the line that uses them.
#define BAR_SYNC(id, count) asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(count) : "memory")
#define BAR_ARRIVE(id, count) asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(count) : "memory")

/// Two warps fill a tile and two others sum it, with a named barrier for each direction.
__global__ void named(int* in, int* out, Change change) {
  __shared__ int tile[tile_size];
  constexpr int full = 1, empty = 2;
  const int all = change == "count_too_high" ? 3 * tile_size : 2 * tile_size;
  const int t = threadIdx.x % tile_size;
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    if (threadIdx.x >= tile_size) {
      if (change == "arrives_before_write") BAR_ARRIVE(full, all);
      tile[t] = in[i * tile_size + t];  // @named_write
      if (change != "arrives_before_write") BAR_ARRIVE(change == "wrong_barrier" ? 3 : full, all);
      BAR_SYNC(empty, all);  // @named_wait_empty
    } else {
      BAR_SYNC(full, all);  // @named_wait_full
      if (change == "arrives_before_read") BAR_ARRIVE(empty, all);
      sum += tile[mirrored(t)];  // @named_read
      if (change != "arrives_before_read") BAR_ARRIVE(empty, all);
    }
  }
  if (threadIdx.x < tile_size) out[t] = sum;
}

/// In each round, every block publishes a tile, waits for all the others, and copies its successor's tile.
__global__ void persistent(int* tiles, int* arrivals, int* out, Change change) {
  __shared__ int tile[tile_size];
  const cuda::atomic_ref<int, cuda::thread_scope_device> arrived(*arrivals);
  const int t = threadIdx.x;
  int value = blockIdx.x * tile_size + t;
  for (int i = 0; i < rounds; ++i, tiles += gridDim.x * tile_size) {
    tiles[blockIdx.x * tile_size + t] = value + 1;  // @persistent_write
    __syncthreads();
    if (t == 0) {
      arrived.fetch_add(1, cuda::memory_order_release);
      while (arrived.load(cuda::memory_order_acquire) < (i + 1) * gridDim.x) {
      }
    }
    if (change != "copies_before_barrier") __syncthreads();
    const int* from = &tiles[(blockIdx.x + 1) % gridDim.x * tile_size + t];
    __pipeline_memcpy_async(&tile[t], from, sizeof(int));  // @persistent_copy
    __pipeline_commit();
    __pipeline_wait_prior(0);
    value = tile[t];
  }
  out[blockIdx.x * tile_size + t] = value;
}

bool passes_tiles_round(Change change) {
  constexpr int blocks = 5, all = blocks * tile_size;
  int* out = zeros(all);
  persistent<<<blocks, tile_size>>>(zeros(rounds * all), zeros(1), out, change);
  return holds(out, all, [](int i) { return (i + rounds * tile_size) % all + rounds; });
}

int main(int argc, char** argv) {
  return run({{"groups", sums_tiles(groups)},
              {"wrapped", sums_tiles(wrapped)},
              {"pipeline", sums_tiles(pipeline)},
              {"barrier", sums_tiles(barrier)},
              {"named", sums_tiles(named, 2 * tile_size)},
              {"persistent", passes_tiles_round}},
             argc, argv);
}
