// What translated GPU source calls in the simulator's runtime. Kernels use CUDA's names instead.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace crossref::sim::abi {

struct Index {
  unsigned x, y, z;
};

/// The place of the running thread.
struct Position {
  Index thread, block, block_size, grid_size;
};

/// A kernel with its arguments bound.
struct Kernel {
  const char* name;
  unsigned max_threads;  ///< From __launch_bounds__, or 0.
  void (*run)(const void* arguments);
  const void* arguments;
  std::size_t arguments_size;
};

struct LaunchShape {
  Index grid, block;
  std::size_t dynamic_shared;
  int warp_size;
  const char* file;
  int line;
};

/// Calling a __global__ function only hands its arguments over. The launch() that follows runs it.
void submit(const Kernel& kernel);
void launch(const LaunchShape& shape);
void allow_dynamic_shared(const void* kernel, int bytes);

/// Shared variables lie this far from anything else, so that a stray index is seen as one.
inline constexpr std::size_t shared_guard = std::size_t{1} << 16;

bool declare_shared(void* variable, std::size_t size, const char* name, bool at_file_scope);
/// Dynamic shared memory starts after the first guard.
extern char dynamic_shared[];

/// Waits for the block. Returns how many threads gave a true predicate, and how many took part.
struct Tally {
  int yes, all;
};
Tally barrier(bool predicate);

enum class WarpOp { sync, shuffle, ballot, match, active };

/// Waits for the lanes of `mask`. `source` is the lane that a shuffle reads.
std::uint64_t warp_masked(WarpOp op, std::uint64_t mask, std::uint64_t value, int source);
/// The same among whichever lanes reach this call together, as in HIP.
std::uint64_t warp_converged(WarpOp op, std::uint64_t value, int source);

enum class AtomicOp { load, store, exchange, update, guarded_update };

/// An atomic operation is one begin(), which returns the old value, and unless it is a load, one end().
/// A `guarded_update` is one that kernels precede with a plain look at the value: compare-and-swap, min, max.
std::uint64_t atomic_begin(const volatile void* address, int bytes, AtomicOp op);
void atomic_end(volatile void* address, int bytes, std::uint64_t value);
void fence(bool whole_device);

void check_read(const void* address, std::size_t bytes);
void check_write(void* address, std::size_t bytes);

/// The thread ran a `return;`, so it is not one that branched around a barrier.
void note_return();
/// A loop of device code goes round.
void note_turn();

[[noreturn]] void refuse(const char* what);
[[noreturn]] void trap(const char* why);

/// cudaMalloc and cudaFree.
void* allocate(std::size_t bytes);
void release(void* memory);

}  // namespace crossref::sim::abi

#pragma GCC visibility pop
