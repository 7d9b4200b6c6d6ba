// Loops that never end, and sound ones that look as if they did not.
#include "tests/sim/specimen.cuh"

namespace {

__global__ void twice(const float* x, float* y, int n) {
  for (unsigned char i = threadIdx.x; i < n; i += blockDim.x) y[i] = 2 * x[i];  // counter_wraps
}
FAULTY(counter_wraps, endless_loop, twice<<<1, 32>>>(counting(256), Floats(256), 256))

__global__ void sum_tiles(const float* x, float* y, int tiles) {
  __shared__ float tile[4];
  float sum = 0;
  for (unsigned char t = 0; t < tiles; ++t) {  // counter_wraps_around_barriers
    if (threadIdx.x < 4) tile[threadIdx.x] = x[4 * t + threadIdx.x];
    __syncthreads();
    for (int k = 0; k < 4; ++k) sum += tile[k];
    __syncthreads();
  }
  y[threadIdx.x] = sum;
}
FAULTY(counter_wraps_around_barriers, endless_loop, sum_tiles<<<1, 64>>>(counting(1200), Floats(64), 300))

__global__ void warp_sum(float* x) {
  float v = x[threadIdx.x];
  for (unsigned d = warpSize / 2; d >= 0; d /= 2) {  // unsigned_is_never_negative
    v += __shfl_xor_sync(all_lanes, v, d);
  }
  x[threadIdx.x] = v;
}
FAULTY(unsigned_is_never_negative, endless_loop, warp_sum<<<1, warpSize>>>(counting(warpSize)))

__global__ void sum_of_evens(long* y, long n) {
  long sum = 0, i = 0;
  while (i != n) {  // steps_past_its_bound
    sum += i;
    i += 2;
  }
  *y = sum;
}
FAULTY(steps_past_its_bound, endless_loop, sum_of_evens<<<1, 1>>>(Array<long>(1), 7))

__global__ void root(float* x) {
  const float square = *x;
  float r = 1;
  do {
    r = (r + square / r) / 2;
  } while (!(fabsf(r * r - square) < 1e-3f));  // never_converges
  *x = r;
}
FAULTY(never_converges, endless_loop, root<<<1, 1>>>(Floats(1, NAN)))

__global__ void wait_for_flag(int* flag, int* spins) {
  int count = 0;
  while (atomicAdd(flag, 0) == 0) ++count;  // flag_is_never_set
  atomicAdd(spins, count);
}
FAULTY(flag_is_never_set, endless_loop, wait_for_flag<<<3, 64>>>(Ints(1), Ints(1)))

__global__ void keep_the_lock(int* lock) {
retry:
  if (atomicCAS(lock, 0, 1) != 0) goto retry;  // lock_is_never_released
}
FAULTY(lock_is_never_released, endless_loop, keep_the_lock<<<4, 1>>>(Ints(1)))

__global__ void wait_for_both(int* flags) {
  if (threadIdx.x == 0) {
    while (atomicAdd(flags, 0) + atomicAdd(flags + 1, 0) < 2);
  } else {
    atomicExch(flags + threadIdx.x - 1, 1);
  }
}
SOUND(waits_for_two_flags_of_its_block) {
  wait_for_both<<<1, 3>>>(Ints(2));
  return true;
}

__device__ constexpr int bits_of(int n) {
  int bits = 0;
  while (const int rest = n >> bits) bits += rest != 0;
  return bits;
}
__global__ void every_kind_of_loop(int* y) {
  static_assert(bits_of(5) == 3);
  int sum = 0, i = 0;
  for (const int each : {1, 2}) sum += each;
  for (;;)
    if (++i == 3) break;
  if (i == 3)
    while (i < 5) ++i;
  else
    i = 100;
  do ++i;
  while (i < 8);
  *y = sum + i + bits_of(*y);
}
SOUND(loops_keep_their_meaning) {
  const Ints y(1, 9);
  every_kind_of_loop<<<1, 1>>>(y);
  return y[0] == 3 + 8 + 4;
}

__global__ void meet(int* arrived) {
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < gridDim.x) continue;
}
SOUND(special_grid_barrier) {
  meet<<<4, 1>>>(Ints(1));
  return true;
}

__global__ void last_block_first(volatile int* done) {
  while (blockIdx.x + 1 < gridDim.x && done[blockIdx.x + 1] == 0) continue;
  done[blockIdx.x] = 1;
}
SOUND(special_chain_of_blocks) {
  last_block_first<<<4, 1>>>(Ints(4));
  return true;
}

__global__ void add_again_and_again(float* x, long outer, int inner, bool with_barrier) {
  float sum = 0;
  for (long i = -outer; i < 0; ++i) {
    for (int k = 0; k < inner; ++k) sum += x[0];
    if (with_barrier) __syncthreads();
  }
  x[1 + threadIdx.x] = sum;
}
SOUND(special_long_count) {
  add_again_and_again<<<1, 1>>>(Floats(2), 1L << 40, 1, false);
  return true;
}
SOUND(special_long_nest) {
  add_again_and_again<<<1, 1>>>(Floats(2), 1000, 200'000, false);
  return true;
}
SOUND(special_long_with_barriers) {
  add_again_and_again<<<1, 256>>>(Floats(257), 100'000, 2, true);
  return true;
}

__global__ void sum_of_products(const float* begin, const float* end, float* y) {
  float sum = 0;
  for (const float* a = begin; a != end; ++a) {
    for (const float* b = begin; b != end; ++b) sum += *a * *b;
  }
  *y = sum;
}
SOUND(special_long_pointer_walk) {
  const Floats x(10'000);
  sum_of_products<<<1, 1>>>(x, x.data + x.size, Floats(1));
  return true;
}

__global__ void search_at_random(unsigned long* y) {
  unsigned long h = *y;
  while (h != 1) h = h * 6364136223846793005UL + 2;  // special_random_walk
  *y = h;
}
SOUND(special_random_walk) {
  search_at_random<<<1, 1>>>(Array<unsigned long>(1));
  return true;
}

__global__ void decay(double* x) {
  while (*x > 0.5) *x *= 1 - 1e-12;
}
SOUND(special_long_convergence) {
  decay<<<1, 1>>>(Array<double>(1, 1));
  return true;
}

}  // namespace
