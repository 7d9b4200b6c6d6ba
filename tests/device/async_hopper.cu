// Kernels with sm_90's bulk copies, wgmma and clusters, for test_async_faults.py. See async.cuh.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cuda/barrier>
#include <cuda/ptx>

#include "async.cuh"

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;
using std::uint64_t;

// Macros, so that a report gives the line that uses them.
#define WAIT(barrier, parity) \
  do {                        \
  } while (!ptx::mbarrier_try_wait_parity(barrier, parity))
#define WAIT_IN_CLUSTER(barrier, parity) \
  do {                                   \
  } while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, barrier, parity))
#define ARRIVE_IN_CLUSTER(barrier) \
  ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cluster, ptx::space_cluster, barrier)
#define EXPECT(barrier, bytes) \
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier, bytes)
#define LOAD(to, from, ...) ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, to, from, __VA_ARGS__)
#define LOAD_BOX(...) ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, __VA_ARGS__)
#define WGMMA(what) asm volatile("wgmma." what ";" ::: "memory")
#define WGMMA_FENCE() WGMMA("fence.sync.aligned")
#define WGMMA_COMMIT() WGMMA("commit_group.sync.aligned")
#define WGMMA_WAIT(pending) WGMMA("wait_group.sync.aligned " #pending)
#define SUMS(d) "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
// Keeps the compiler from moving a use of the accumulator past this point.
#define PIN(d) asm volatile("" : SUMS(d)::"memory")
// d += a b, for 64 x 16 elements of `a` in registers and 16 x 8 of `b` in shared memory.
#define MULTIPLY(d, a, b)                                                                                   \
  asm volatile(                                                                                             \
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1, 1, 1, " \
      "0;"                                                                                                  \
      : SUMS(d), "+r"(a)                                                                                    \
      : "l"(descriptor_of(b))                                                                               \
      : "memory")

/// A third warp fills a ring of two stages with bulk copies. Each stage has a barrier for full and for empty.
__global__ void ring(int* in, int* out, Change change) {
  __shared__ alignas(16) int tiles[2][tile_size];
  __shared__ uint64_t full[2], empty[2];
  const int readers = tile_size + (change == "count_too_high") - 32 * (change == "count_too_low");
  if (threadIdx.x == tile_size) {
    for (int stage = 0; stage < 2; ++stage) {
      ptx::mbarrier_init(&full[stage], 1);                                            // @ring_init_full
      if (change != "never_initialized") ptx::mbarrier_init(&empty[stage], readers);  // @ring_init_empty
    }
    ptx::fence_proxy_async();
  }
  if (change != "init_not_visible") __syncthreads();
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    const int stage = i % 2, lap = i / 2 % 2;
    if (threadIdx.x == tile_size) {
      // A new barrier counts as having completed a phase of parity 1.
      const int parity = change == "producer_starts_at_0"   ? lap
                         : change == "producer_never_flips" ? 1
                                                            : lap ^ 1;
      if (change != "skips_empty") WAIT(&empty[stage], parity);  // @ring_wait_empty
      const int bytes = change == "too_few_bytes"    ? tile_bytes / 2
                        : change == "too_many_bytes" ? tile_bytes * 2
                        : change == "no_bytes"       ? 0
                                                     : tile_bytes;
      if (change != "expects_after_copy") EXPECT(&full[stage], bytes);    // @ring_expect
      LOAD(tiles[stage], in + i * tile_size, +tile_bytes, &full[stage]);  // @ring_copy
      if (change == "expects_after_copy") EXPECT(&full[stage], bytes);
    } else if (threadIdx.x < tile_size) {
      const int parity = change == "consumer_starts_at_1"   ? lap ^ 1
                         : change == "consumer_never_flips" ? 0
                                                            : lap;
      if (change != "no_wait") WAIT(&full[change == "wrong_stage" ? 0 : stage], parity);  // @ring_wait_full
      if (change == "releases_before_read") ptx::mbarrier_arrive(&empty[stage]);
      sum += tiles[stage][mirrored(threadIdx.x)];  // @ring_read
      if (change == "lane_releases" || change == "lane_releases_alone") {
        if (change == "lane_releases") __syncwarp();
        if (threadIdx.x % 32 == 0) ptx::mbarrier_arrive(&empty[stage], 32);
      } else if (change != "releases_before_read") {
        ptx::mbarrier_arrive(&empty[stage]);  // @ring_release
      }
    }
  }
  if (threadIdx.x < tile_size) out[threadIdx.x] = sum;
}

/// libcu++'s barrier, which makes a bulk copy of what is aligned.
__global__ void barrier(int* in, int* out, Change change) {
  __shared__ alignas(16) int tile[tile_size];
  __shared__ cuda::barrier<cuda::thread_scope_block> landed;
  if (threadIdx.x == 0) init(&landed, tile_size);
  __syncthreads();
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    const cuda::aligned_size_t<16> bytes(tile_bytes);
    cuda::memcpy_async(cg::this_thread_block(), tile, in + i * tile_size, bytes, landed);  // @barrier_copy
    if (change == "block_barrier") {
      __syncthreads();
    } else {
      landed.arrive_and_wait();
    }
    sum += tile[mirrored(threadIdx.x)];  // @barrier_read
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

/// Sends each tile back to global memory with TMA, and then sums what has arrived there.
__global__ void store(const __grid_constant__ CUtensorMap map, const int* in, const int* copy, int* out,
                      Change change) {
  __shared__ alignas(128) int tile[tile_size];
  const int t = threadIdx.x;
  for (int i = 0; i < rounds; ++i) {
    if (change == "fence_before_write") ptx::fence_proxy_async(ptx::space_shared);
    tile[t] = in[i * tile_size + t];  // @store_write
    // A fence covers the writes that are ordered before it, so one thread's will do only after the barrier.
    const bool all_fence = change != "no_fence" && change != "fence_before_write" &&
                           change != "issuer_fences_before_barrier" &&
                           change != "issuer_fences_after_barrier" && change != "fence_for_global";
    if (all_fence || (change == "issuer_fences_before_barrier" && t == 0))
      ptx::fence_proxy_async(ptx::space_shared);
    if (change == "fence_for_global") ptx::fence_proxy_async(ptx::space_global);
    if (change != "no_barrier_before_store") __syncthreads();
    if (t == 0) {
      if (change == "issuer_fences_after_barrier") ptx::fence_proxy_async(ptx::space_shared);
      const int at[] = {0, i};
      ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, at, tile);  // @store_copy
      if (change != "no_commit") ptx::cp_async_bulk_commit_group();
      if (change != "no_wait") ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    }
    if (change != "no_barrier_after_wait") __syncthreads();
  }
  if (t == 0 && change != "waits_only_for_reads") ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
  __syncthreads();
  for (int i = 0; i < rounds; ++i) out[t] += copy[i * tile_size + mirrored(t)];  // @store_read_back
}

/// A matrix of `rounds` rows, which TMA moves a row at a time.
CUtensorMap map_of(void* data, CUtensorMapDataType type, unsigned columns) {
  void* encode = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  const cuuint64_t sizes[] = {columns, rounds}, strides[] = {tile_bytes};
  const cuuint32_t box[] = {columns, 1}, steps[] = {1, 1};
  CUtensorMap map;
  if (reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
          &map, type, 2, data, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
          CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != 0)
    std::abort();
  return map;
}

bool stores_tiles(Change change) {
  int *copy = zeros(rounds * tile_size), *out = zeros(tile_size);
  const CUtensorMap map = map_of(copy, CU_TENSOR_MAP_DATA_TYPE_INT32, tile_size);
  store<<<1, tile_size>>>(map, counting(rounds * tile_size), copy, out, change);
  return holds(out, tile_size, sum_of_tiles);
}

// The products multiply a matrix of ones by tiles of 16 x 8. A tile is two squares, for the first and the
// last 8 of K, and each row of a square belongs to one column of the result.
constexpr int warpgroup = 128;
constexpr int b_size = 128;
constexpr unsigned two_ones = 0x3c003c00;

__device__ uint64_t descriptor_of(const __half* b) {
  constexpr uint64_t between_squares = 128;
  return __cvta_generic_to_shared(b) / 16 | between_squares / 16 << 16;
}

/// A warpgroup fills a tile with plain stores, and multiplies it.
__global__ void product(const __half* in, float* out, Change change) {
  __shared__ alignas(128) __half b[b_size];
  float d[4] = {};
  unsigned a = two_ones;
  PIN(d);
#pragma unroll 1
  for (int i = 0; i < rounds; ++i) {
    b[threadIdx.x] = in[i * b_size + threadIdx.x];  // @product_write
    const bool fences = change == "one_fences_before_barrier" ? threadIdx.x == 0 : change != "no_proxy_fence";
    if (fences) ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (change == "no_later_fence") asm volatile("add.f32 %0, %0, 0.0;" : "+f"(d[0]));  // @product_scale
    if (i == 0 || change != "no_later_fence") WGMMA_FENCE();
    MULTIPLY(d, a, b);  // @product_multiply
    if (change != "no_commit") WGMMA_COMMIT();
    if (change == "writes_accumulator") asm volatile("mov.f32 %0, 0.0;" : "+f"(d[0]));  // @product_write_d
    if (change == "writes_a") asm volatile("xor.b32 %0, %0, 1;" : "+r"(a));             // @product_write_a
    if (change == "writes_b") b[threadIdx.x] = 0;                                       // @product_write_b
    if (change == "wait_leaves_one") {
      WGMMA_WAIT(1);
    } else if (change != "no_wait") {
      WGMMA_WAIT(0);
    }
    PIN(d);
    out[threadIdx.x] = d[0];  // @product_read
    __syncthreads();
  }
}

/// A fifth warp fills a ring with TMA. The warpgroup keeps one product in flight, and so releases a stage one
/// round late.
__global__ void gemm(const __grid_constant__ CUtensorMap map, float* out, Change change) {
  __shared__ alignas(128) __half b[2][b_size];
  __shared__ uint64_t full[2], empty[2];
  if (threadIdx.x < 2) {
    ptx::mbarrier_init(&full[threadIdx.x], 1);
    ptx::mbarrier_init(&empty[threadIdx.x], +warpgroup);
    ptx::fence_proxy_async();
  }
  __syncthreads();
  if (threadIdx.x == warpgroup) {
    for (int i = 0; i < rounds; ++i) {
      WAIT(&empty[i % 2], i / 2 % 2 ^ 1);
      EXPECT(&full[i % 2], +tile_bytes);
      const int at[] = {0, i};
      LOAD_BOX(b[i % 2], &map, at, &full[i % 2]);  // @gemm_copy
    }
  } else if (threadIdx.x < warpgroup) {
    float d[4] = {};
    unsigned a = two_ones;
    PIN(d);
#pragma unroll 1
    for (int i = 0; i < rounds; ++i) {
      if (change != "no_wait") WAIT(&full[i % 2], i / 2 % 2);
      WGMMA_FENCE();
      MULTIPLY(d, a, b[i % 2]);  // @gemm_multiply
      WGMMA_COMMIT();
      if (change == "releases_before_wait" && i > 0) ptx::mbarrier_arrive(&empty[(i - 1) % 2]);
      WGMMA_WAIT(1);
      if (change == "releases_newest_stage") {
        ptx::mbarrier_arrive(&empty[i % 2]);
      } else if (change == "one_thread_releases") {
        // As in CUTLASS: the wait is for the whole warpgroup's product.
        if (threadIdx.x == 0 && i > 0) ptx::mbarrier_arrive(&empty[(i - 1) % 2], +warpgroup);
      } else if (change != "releases_before_wait" && i > 0) {
        ptx::mbarrier_arrive(&empty[(i - 1) % 2]);
      }
    }
    if (change != "no_last_wait") WGMMA_WAIT(0);
    PIN(d);
    out[threadIdx.x] = d[0];  // @gemm_read
  }
}

template <class Launch>
bool multiplies(Launch launch) {
  float* out = zeros<float>(warpgroup);
  launch(filled<__half>(rounds * b_size, [](int i) { return i + 1; }), out);
  return holds(out, warpgroup, [](int thread) {
    float sum = 0;
    for (int i = 0; i < rounds * b_size; ++i) sum += i / 8 % 8 == thread % 4 * 2 ? i + 1 : 0;
    return sum;
  });
}

bool multiplies_stored_tiles(Change change) {
  return multiplies([&](__half* in, float* out) { product<<<1, warpgroup>>>(in, out, change); });
}

bool multiplies_copied_tiles(Change change) {
  return multiplies([&](__half* in, float* out) {
    gemm<<<1, warpgroup + 32>>>(map_of(in, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, b_size), out, change);
  });
}

/// Each of two blocks copies half of a tile into both.
__global__ void __cluster_dims__(2) multicast(int* in, int* out, Change change) {
  __shared__ alignas(16) int tile[tile_size];
  __shared__ uint64_t full, empty;
  const cg::cluster_group cluster = cg::this_cluster();
  const int half = cluster.block_rank() * tile_size / 2;
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&full, 1);  // @multicast_init
    ptx::mbarrier_init(&empty, change == "releases_own_block" ? 1 : 2);
    if (change != "no_init_fence") ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
  }
  __syncthreads();
  if (change != "init_not_visible") {
    ptx::barrier_cluster_arrive(ptx::sem_relaxed);
    ptx::barrier_cluster_wait();
  }
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    if (threadIdx.x == 0) {
      WAIT_IN_CLUSTER(&empty, i % 2 ^ 1);
      EXPECT(&full, change == "expects_own_half" ? tile_bytes / 2 : tile_bytes);  // @multicast_expect
      constexpr std::uint16_t both = 0b11;
      LOAD(tile + half, in + i * tile_size + half, tile_bytes / 2, &full, both);  // @multicast_copy
    }
    WAIT(&full, i % 2);                  // @multicast_wait
    sum += tile[mirrored(threadIdx.x)];  // @multicast_read
    __syncthreads();
    if (threadIdx.x < 2 && (change != "releases_own_block" || threadIdx.x == cluster.block_rank())) {
      ARRIVE_IN_CLUSTER(cluster.map_shared_rank(&empty, threadIdx.x));  // @multicast_release
    }
  }
  out[blockIdx.x * tile_size + threadIdx.x] = sum;
  if (change != "exits_early") cluster.sync();
}  // @multicast_exit

/// Each of two blocks fills a tile, and sums the other's.
__global__ void __cluster_dims__(2) neighbours(int* in, int* out, Change change) {
  __shared__ int tile[tile_size];
  const cg::cluster_group cluster = cg::this_cluster();
  const int* theirs = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1);
  if (change != "reads_before_start") cluster.sync();
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    tile[threadIdx.x] = in[i * tile_size + threadIdx.x];  // @neighbours_write
    if (change == "block_barrier" || change == "reads_before_start") {
      __syncthreads();
    } else if (change == "relaxed_arrival" || change == "fence_and_relaxed_arrival") {
      if (change == "fence_and_relaxed_arrival") ptx::fence(ptx::sem_acq_rel, ptx::scope_cluster);
      ptx::barrier_cluster_arrive(ptx::sem_relaxed);
      ptx::barrier_cluster_wait();
    } else {
      if (change != "one_never_arrives" || cluster.block_rank() == 0) ptx::barrier_cluster_arrive();
      ptx::barrier_cluster_wait();  // @neighbours_wait
    }
    sum += theirs[mirrored(threadIdx.x)];  // @neighbours_read
    if (change != (i + 1 < rounds ? Change("no_sync_before_write") : Change("exits_early"))) cluster.sync();
  }
  out[blockIdx.x * tile_size + threadIdx.x] = sum;
}  // @neighbours_exit

/// Each of two blocks sends the other a tile with st.async.
__global__ void __cluster_dims__(2) send(int* in, int* out, Change change) {
  __shared__ int tile[tile_size];
  __shared__ uint64_t full;
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned other = cluster.block_rank() ^ 1;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 1);
  int sum = 0;
  for (int i = 0; i < rounds; ++i) {
    cluster.sync();
    if (threadIdx.x == 0) EXPECT(&full, +tile_bytes);
    if (change == "syncs_before_sending" && other == 0) cluster.sync();  // @send_sync
    int* to = cluster.map_shared_rank(&tile[threadIdx.x], other);
    ptx::st_async(to, in[i * tile_size + threadIdx.x], cluster.map_shared_rank(&full, other));  // @send_store
    if (change == "cluster_barrier") {
      cluster.sync();
    } else {
      WAIT_IN_CLUSTER(&full, i % 2);  // @send_wait
    }
    sum += tile[mirrored(threadIdx.x)];  // @send_read
  }
  out[blockIdx.x * tile_size + threadIdx.x] = sum;
  cluster.sync();
}

int main(int argc, char** argv) {
  return run({{"ring", sums_tiles(ring, tile_size + 32)},
              {"barrier", sums_tiles(barrier)},
              {"store", stores_tiles},
              {"product", multiplies_stored_tiles},
              {"gemm", multiplies_copied_tiles},
              {"multicast", sums_tiles(multicast, tile_size, 2)},
              {"neighbours", sums_tiles(neighbours, tile_size, 2)},
              {"send", sums_tiles(send, tile_size, 2)}},
             argc, argv);
}
