// What PTX's memory model orders and what it does not. Each fault is beside its sound twin.
#include "tests/sim/specimen.cuh"

namespace {

enum Fence { no_fence, block_fence, device_fence };

template <Fence kind>
__device__ void fence() {
  if (kind == block_fence) __threadfence_block();
  if (kind == device_fence) __threadfence();
}

/// The first lane of each warp takes part, so one block of two warps or two blocks of one make a pair.
__device__ int party() { return threadIdx.x % warpSize != 0 ? -1 : blockIdx.x + threadIdx.x / warpSize; }

template <class Letter, Fence on_sending, Fence on_receiving>
__global__ void mail(Letter* letter, int* flag, int* copy) {
  if (party() == 0) {
    *letter = 42;
    fence<on_sending>();
    atomicExch(flag, 1);
  } else if (party() == 1) {
    while (atomicAdd(flag, 0) == 0) continue;
    fence<on_receiving>();
    *copy = *letter;  // no_release // no_acquire // acquire_too_narrow // release_too_narrow
  }
}

template <class Letter, Fence on_sending, Fence on_receiving>
bool send(int blocks) {
  const Ints letter(1), copy(1);
  mail<Letter, on_sending, on_receiving><<<blocks, 2 * warpSize / blocks>>>(letter.data, Ints(1), copy);
  return copy[0] == 42;
}
FAULTY(no_release, global_race, send<volatile int, no_fence, device_fence>(2))
FAULTY(no_acquire, global_race, send<int, device_fence, no_fence>(2))
FAULTY(acquire_too_narrow, global_race, send<int, device_fence, block_fence>(2))
FAULTY(release_too_narrow, global_race, send<int, block_fence, device_fence>(2))
SOUND(fences_on_both_sides) { return send<int, device_fence, device_fence>(2); }
SOUND(block_fences_within_a_block) { return send<int, block_fence, block_fence>(1); }
SOUND(volatile_read_after_flag) { return send<volatile int, device_fence, no_fence>(2); }

__global__ void wrong_mail(int* letters, int* flags, int* copy) {
  if (blockIdx.x < 2) {
    letters[blockIdx.x] = 1;
    __threadfence();
    atomicExch(flags + blockIdx.x, 1);
  } else {
    while (atomicAdd(flags + 1, 0) == 0) continue;
    __threadfence();
    *copy = letters[0];  // waits_for_the_wrong_flag
  }
}
FAULTY(waits_for_the_wrong_flag, global_race, wrong_mail<<<3, 1>>>(Ints(2), Ints(2), Ints(1)))

__global__ void relay(int* letters, int* flags) {
  const int own = blockIdx.x;
  while (own > 0 && atomicAdd(flags + own - 1, 0) == 0) continue;
  __threadfence();
  letters[own] = own == 0 ? 7 : letters[0] + own;
  __threadfence();
  atomicExch(flags + own, 1);
}
SOUND(order_passes_along_a_chain) {
  const Ints letters(20);
  relay<<<20, 1>>>(letters, Ints(20));
  return letters.holds([](int i) { return 7 + i; });
}

__global__ void count_with_volatile(volatile int* count) {
  *count = *count + 1;  // volatile_is_not_atomic
}
FAULTY(volatile_is_not_atomic, global_race, count_with_volatile<<<2, 1>>>(Ints(1).data))

__global__ void tally_in_block(int* total) {
  atomicAdd_block(total, 5);  // block_atomic_across_blocks
}
FAULTY(block_atomic_across_blocks, global_race, tally_in_block<<<2, 1>>>(Ints(1)))
SOUND(block_atomic_within_a_block) {
  const Ints total(1);
  tally_in_block<<<1, 128>>>(total);
  return total[0] == 640;
}

__global__ void count_by_maximum(int* count) {
  atomicMax(count, *count + 1);  // value_from_a_plain_read
}
FAULTY(value_from_a_plain_read, global_race, count_by_maximum<<<2, 1>>>(Ints(1)))

template <Fence first_on_entry, bool unlocks_with_store>
__global__ void under_lock(int* lock, volatile int* owner) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  blockIdx.x == 0 ? fence<first_on_entry>() : fence<device_fence>();
  *owner = blockIdx.x + 1;  // first_holder_lacks_a_fence
  __threadfence();
  if (unlocks_with_store) {
    *static_cast<volatile int*>(lock) = 0;
  } else {
    atomicExch(lock, 0);
  }
}
FAULTY(first_holder_lacks_a_fence, global_race, under_lock<no_fence, false><<<2, 1>>>(Ints(1), Ints(1).data))
SOUND(lock_is_released_by_a_volatile_store) {
  const Ints lock(1);
  under_lock<device_fence, true><<<3, 1>>>(lock, Ints(1).data);
  return lock[0] == 0;
}

__global__ void claim_slot(int* state, int* slot, int* copies) {
  if (atomicCAS(state, 0, 1) == 0) {
    *slot = 9;
    __threadfence();
    atomicExch(state, 2);
  }
  while (atomicCAS(state, 2, 2) != 2) continue;
  __threadfence();
  copies[blockIdx.x] = *slot;
}
SOUND(claiming_a_slot_needs_no_fence) {
  const Ints copies(3);
  claim_slot<<<3, 1>>>(Ints(1), Ints(1), copies);
  return copies.holds([](int) { return 9; });
}

__global__ void draw_tickets(int* count) {
  if (atomicAdd(count, 1) == gridDim.x - 1) *count = 0;
}
SOUND(last_ticket_resets_the_counter) {
  const Ints count(1);
  draw_tickets<<<5, 1>>>(count);
  return count[0] == 0;
}

template <Fence on_entry>
__global__ void add_parts_in_place(int* parts, int* count) {
  parts[blockIdx.x] += 1;
  __threadfence();
  if (atomicAdd(count, 1) != gridDim.x - 1) return;
  fence<on_entry>();
  parts[gridDim.x] = parts[0];  // line_was_cached_before_the_ticket
}
FAULTY(line_was_cached_before_the_ticket, global_race,
       add_parts_in_place<no_fence><<<3, 1>>>(Ints(4), Ints(1)))
SOUND(fence_drops_the_cached_line) {
  const Ints parts(4, 5);
  add_parts_in_place<device_fence><<<3, 1>>>(parts, Ints(1));
  return parts[3] == 6;
}

__global__ void last_block_reads(int* count, int* copy) {
  atomicAdd(count, 1);
  __syncthreads();
  if (blockIdx.x == gridDim.x - 1) *copy = *count;  // assumes_the_order_of_blocks
}
FAULTY(assumes_the_order_of_blocks, global_race, last_block_reads<<<3, 1>>>(Ints(1), Ints(1)))

__global__ void wait_in_shared_memory(int* copy) {
  __shared__ int flag, letter;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (party() == 0) {
    while (*static_cast<volatile int*>(&flag) == 0) continue;
    __threadfence_block();
    *copy = letter;
  } else if (party() == 1) {
    letter = 7;
    __threadfence_block();
    *static_cast<volatile int*>(&flag) = 1;
  }
}
SOUND(volatile_flag_between_warps) {
  const Ints copy(1);
  wait_in_shared_memory<<<1, 2 * warpSize>>>(copy);
  return copy[0] == 7;
}

}  // namespace
