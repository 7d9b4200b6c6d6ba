// Kernels that are right, in the idioms of faulty.cu and others that look suspect.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstring>
#include <cub/cub.cuh>

#include "tests/sim/specimen.cuh"

namespace {

template <class T, int n>
__global__ void __launch_bounds__(n, 2) reverse(T* __restrict__ x) {
  static __shared__ __align__(16) T s[n];
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = s[n - 1 - threadIdx.x];
}
SOUND(barrier_between_write_and_read) {
  const Floats x = counting(128);
  reverse<float, 128><<<1, 128, 0, cudaStream_t{}>>>(x);
  return x.holds([](int i) { return 128 - i; });
}

__global__ void tree_sum(float* x) {
  extern __shared__ float s[];
  const int t = threadIdx.x;
  s[t] = x[t];
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (half >= 32) {
      __syncthreads();
    } else if (t < warpSize) {
      __syncwarp();
    }
    if (t < half) s[t] += s[t + half];
  }
  if (t == 0) x[0] = s[0];
}
SOUND(tree_sum_with_syncwarp_tail) {
  const Floats x = counting(256);
  tree_sum<<<1, 256, 256 * sizeof(float)>>>(x);
  return x[0] == sum_to(256);
}

__global__ void exchange_within_halves(float* x) {
  __shared__ float s[32];
  s[threadIdx.x] = x[threadIdx.x];
  __syncwarp(threadIdx.x < 16 ? 0xffffULL : 0xffff0000ULL);
  x[threadIdx.x] = s[threadIdx.x ^ 8];
}
SOUND(syncwarp_with_partial_masks) {
  const Floats x = counting(32);
  exchange_within_halves<<<1, 32>>>(x);
  return x.holds([](int i) { return (i ^ 8) + 1; });
}

__global__ void centre_in_place(float* x) {
  float total = x[(threadIdx.x + 1) % warpSize];
  for (int d = warpSize / 2; d > 0; d /= 2) total += __shfl_xor_sync(all_lanes, total, d);
  x[threadIdx.x] = total;
}
SOUND(shuffle_between_read_and_write) {
  const Floats x = counting(warpSize);
  centre_in_place<<<1, warpSize>>>(x);
  return x.holds([](int) { return sum_to(warpSize); });
}

__global__ void leave_early(float* x, int n) {
  __shared__ float s[128];
  if (threadIdx.x >= n) return;
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = s[n - 1 - threadIdx.x] + __shfl_sync(all_lanes, 0.0f, 0);
}
SOUND(return_before_barrier) {
  const Floats x = counting(100);
  leave_early<<<1, 128>>>(x, 100);
  return x.holds([](int i) { return 100 - i; });
}

__global__ void barrier_in_uniform_branch(int* counts) {
  if (blockIdx.x == 0) {
    counts[0] = __syncthreads_count(threadIdx.y == 1);
  } else {
    counts[1] = __syncthreads_and(threadIdx.x < 10) + 2 * __syncthreads_or(threadIdx.x == 3);
  }
}
SOUND(same_value_written_by_all) {
  const Ints counts(2);
  barrier_in_uniform_branch<<<2, dim3(20, 5)>>>(counts);
  return counts[0] == 20 && counts[1] == 2;
}

__global__ void histogram(int* totals) {
  __shared__ int bins[4];
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[threadIdx.x % 4], 1);
  __syncthreads();
  if (threadIdx.x < 4) atomicAdd(&totals[threadIdx.x], bins[threadIdx.x]);
}
SOUND(atomic_histogram) {
  const Ints totals(4);
  histogram<<<3, 128>>>(totals);
  return totals.holds([](int) { return 96; });
}

__global__ void float_maximum(const float* x, float* best) {
  const float value = x[blockIdx.x * blockDim.x + threadIdx.x];
  int* address = reinterpret_cast<int*>(best);
  for (int old = *address; __int_as_float(old) < value;) old = atomicCAS(address, old, __float_as_int(value));
}
SOUND(compare_and_swap_loop) {
  const Floats x = counting(128), best(1);
  x[70] = 500;
  float_maximum<<<2, 64>>>(x, best);
  return best[0] == 500;
}

__device__ unsigned blocks_done = 0;
__shared__ bool is_last;

template <bool leader_fences>
__global__ void last_block_sums(float* partial, float* total) {
  partial[blockIdx.x * blockDim.x + threadIdx.x] = 1;
  if (!leader_fences) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    if (leader_fences) __threadfence();
    is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();

  for (int b = 0; is_last && b < gridDim.x; ++b) atomicAdd(total, partial[b * blockDim.x + threadIdx.x]);
}
SOUND(fence_then_flag) {
  const Floats total(1);
  last_block_sums<false><<<5, 96>>>(Floats(480), total);
  last_block_sums<true><<<5, 96>>>(Floats(480), total);
  return total[0] == 960;
}

__global__ void add_under_lock(int* lock, int* total) {
  if (threadIdx.x % warpSize != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  *total += 1;
  __threadfence();
  atomicExch(lock, 0);
}
SOUND(spin_lock) {
  const Ints total(1);
  add_under_lock<<<3, 2 * warpSize>>>(Ints(1), total);
  return total[0] == 6;
}

__global__ void wait_for_later_warp(volatile int* flag, int* message) {
  if (threadIdx.x == 0) {
    while (*flag == 0) continue;
    __threadfence();
    message[1] = message[0];
  } else if (threadIdx.x == 64) {
    message[0] = 7;
    __threadfence();
    *flag = 1;
  }
}
SOUND(spin_on_volatile_flag) {
  const Ints message(2);
  wait_for_later_warp<<<1, 128>>>(Ints(1), message);
  return message[1] == 7;
}

__global__ void release_and_acquire(int* flag, int* message) {
  if (blockIdx.x == 0) {
    message[0] = 7;
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  } else if (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 1) {
    message[1] = message[0];
  }
}
SOUND(builtin_atomics_with_memory_order) {
  const Ints message(2);
  release_and_acquire<<<2, 1>>>(Ints(1), message);
  return message[1] == 7;
}

__global__ void neighbouring_bytes(char* bytes, __nv_bfloat16* halves) {
  bytes[threadIdx.x] = threadIdx.x;
  halves[threadIdx.x] = __float2bfloat16(threadIdx.x);
}
SOUND(neighbours_share_a_word) {
  const Array<char> bytes(63);
  const Array<__nv_bfloat16> halves(63);
  neighbouring_bytes<<<1, 63>>>(bytes, halves);
  return bytes.holds([](int i) { return i; }) && halves.holds([](int i) { return __float2bfloat16(i); });
}

__global__ void directed_rounding(float* y) {
  const double x = 1 + 0.75 * 0x1p-23;
  y[0] = __double2float_rz(x), y[1] = __double2float_rd(x), y[2] = __double2float_ru(x);
  y[3] = __double2float_rz(-x), y[4] = __double2float_rd(-x), y[5] = __double2float_ru(-x);
}
SOUND(doubles_round_in_each_direction) {
  const Array<float> y(6);
  directed_rounding<<<1, 1>>>(y);
  constexpr float above = 1 + 0x1p-23f;
  constexpr float want[] = {1, 1, above, -1, -above, -1};
  return y.holds([&](int i) { return want[i]; });
}

__global__ void vector_copy(const float* x, float* y, int n) {
  const int i = threadIdx.x * 4;
  if (i + 4 <= n) {
    float own[4];
    *reinterpret_cast<float4*>(own) = __ldg(reinterpret_cast<const float4*>(x + i));
    *reinterpret_cast<float4*>(y + i) = make_float4(own[0], own[1], own[2], own[3]);
  } else if (i < n) {
    std::memcpy(y + i, x + i, (n - i) * sizeof(float));
  }
}
SOUND(vectors_with_a_tail) {
  const Floats y(67);
  vector_copy<<<1, 32>>>(counting(67), y, 67);
  return y.holds([](int i) { return i + 1; });
}

struct Padded {
  float value;
  long index;
};
__constant__ float weights[2] = {3, 4};

__global__ void copy_padded_struct(float* y) {
  __shared__ Padded best[2];
  __shared__ union {
    float as_float;
    int as_int;
  } word;
  if (threadIdx.x == 0) {
    best[0].value = weights[1];
    best[0].index = 1;
    word.as_int = __float_as_int(1.0f);
    best[1] = best[0];
  }
  __syncthreads();
  y[threadIdx.x] = best[1].value + word.as_float;
}
SOUND(struct_padding_and_constants) {
  const Floats y(32);
  copy_padded_struct<<<1, 32>>>(y);
  return y.holds([](int) { return 5; });
}

__global__ void sum_of_short_warp(float* x, int n) {
  const auto mask = __ballot_sync(all_lanes, threadIdx.x < n);
  if (threadIdx.x < n) {
    float v = x[threadIdx.x];
    for (int d = 16; d > 0; d /= 2) {
      const float other = __shfl_down_sync(mask, v, d);
      if (threadIdx.x + d < n) v += other;
    }
    if (threadIdx.x == 0) x[0] += v;
  }
}
SOUND(undefined_shuffle_is_dropped) {
  const Floats x = counting(20);
  sum_of_short_warp<<<1, 32>>>(x, 20);
  return x[0] == 1 + sum_to(20);
}

__global__ void warp_functions(int* y) {
  const int lane = threadIdx.x;
  int* row = y + 8 * lane;
  row[0] = __shfl_up_sync(all_lanes, lane, 3, 8);
  row[1] = __shfl_down_sync(all_lanes, lane, 3, 8);
  row[2] = __shfl_sync(all_lanes, lane, 11, 8);
  row[3] = __shfl_xor_sync(all_lanes, double(lane), 8, 8);
  row[4] = __match_any_sync(all_lanes, lane / 4);
  row[5] = __reduce_add_sync(all_lanes, lane);
  row[6] = 0;
  if (lane % 2 == 1) row[6] = __activemask();
  row[7] = __activemask();
}
SOUND(shuffles_and_votes_give_documented_values) {
  const Ints y(8 * 16);
  warp_functions<<<1, 16>>>(y);
  return y.holds([](int i) {
    const int lane = i / 8;
    const int expected[] = {lane % 8 < 3 ? lane : lane - 3,
                            lane % 8 > 4 ? lane : lane + 3,
                            lane / 8 * 8 + 3,
                            lane % 8,
                            0xf << lane / 4 * 4,
                            sum_to(15),
                            lane % 2 * 0xaaaa,
                            0xffff};
    return expected[i % 8];
  });
}

__global__ void with_cub(const float* x, float* y, float* prefix) {
  using Reduce = cub::BlockReduce<float, 1024>;
  using Best = cub::BlockReduce<cub::KeyValuePair<long, float>, 100>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ cub::WarpReduce<float, 4>::TempStorage of_four;
  __shared__ cub::BlockScan<float, 100>::TempStorage of_scan;
  const float v = x[threadIdx.x];
  const float sum = Reduce(storage).Reduce(v, [](float a, float b) { return a + b; }, blockDim.x);
  __syncthreads();
  const float most = Reduce(storage).Reduce(v, cuda::maximum<>{}, 70);
  const auto best = Best().Reduce({threadIdx.x, threadIdx.x == 77 ? 1000 : v}, cub::ArgMax{});
  const float four = cub::WarpReduce<float, 4>(of_four).Sum(v);
  cub::BlockScan<float, 100>(of_scan).ExclusiveSum(v, prefix[threadIdx.x]);
  if (threadIdx.x == 0) y[0] = sum, y[1] = most, y[2] = best.key;
  if (threadIdx.x == 4) y[3] = four;
}
SOUND(cub_reductions_and_scan) {
  const Floats y(4), prefix(100);
  with_cub<<<1, 100>>>(counting(100), y, prefix);
  return y[0] == sum_to(100) && y[1] == 70 && y[2] == 77 && y[3] == 26 && prefix.holds(sum_to);
}

__global__ void blocked_to_striped(const int* x, int* y) {
  using Load = cub::BlockLoad<int, 4, 2, cub::BLOCK_LOAD_TRANSPOSE>;
  using Store = cub::BlockStore<int, 4, 2, cub::BLOCK_STORE_STRIPED>;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
  } storage;
  int items[2];
  Load(storage.load).Load(x, items, 5, -1);
  __syncthreads();
  Store(storage.store).Store(y, items, 7);
}
SOUND(cub_load_and_store) {
  const Ints y(7);
  blocked_to_striped<<<1, 4>>>(Ints(5, 0, 1), y);
  return y.holds([](int i) { return std::array{0, 2, 4, -1, 1, 3, -1}[i]; });
}

__global__ void with_groups(float* x) {
  namespace cg = cooperative_groups;
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<16> tile = cg::tiled_partition<16>(block);
  const float sum = cg::reduce(tile, x[block.thread_rank()], cg::plus<float>());
  block.sync();
  if (tile.thread_rank() == 0) x[tile.meta_group_rank()] = sum;
}
SOUND(cooperative_tiles) {
  const Floats x = counting(64);
  with_groups<<<1, 64>>>(x);
  return x[0] == sum_to(16) && x[3] == sum_to(64) - sum_to(48);
}

__global__ void last_of_dynamic(float* y, int n) {
  extern __shared__ float large[];
  large[n - 1] = 3;
  *y = large[n - 1];
}
SOUND(shared_memory_by_opting_in) {
  const Floats y(1);
  cudaFuncSetAttribute(last_of_dynamic, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
  const auto kernel = last_of_dynamic;
  kernel<<<1, 1, 60000>>>(y, 15000);
  return y[0] == 3;
}

__global__ void write_coordinates(int* y) {
  y[(blockIdx.z * gridDim.y + blockIdx.y) * blockDim.z + threadIdx.z] =
      100 * blockIdx.z + 10 * blockIdx.y + threadIdx.z;
}
SOUND(launches_are_ordered) {
  const Ints y(12);
  for (int i = 0; i < 2; ++i) write_coordinates<<<dim3(1, 3, 2), dim3(1, 1, 2)>>>(y);
  reverse<int, 12><<<1, 12>>>(y);
  return y[0] == 121 && y[10] == 1 && y[6] == 21;
}

}  // namespace
