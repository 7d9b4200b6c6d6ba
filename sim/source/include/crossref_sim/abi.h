// What translated GPU source calls in the simulator's runtime. Kernels use CUDA's names instead.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace crossref::sim::abi {

struct Index {
  unsigned x, y, z;
};

/// The coordinates of the running thread, and the sizes of its block and grid.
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

/// Calling a __global__ function only submits its arguments. The launch() that follows runs it.
void submit(const Kernel& kernel);
void launch(const LaunchShape& shape);
void allow_dynamic_shared(const void* kernel, int bytes);

/// The gap around each shared variable, which lets the simulator detect an out-of-bounds index.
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
/// Like warp_masked(), but among whichever lanes reach this call together, as in HIP.
std::uint64_t warp_converged(WarpOp op, std::uint64_t value, int source);

enum class AtomicOp { load, store, exchange, update, compare_and_swap };

/// An atomic operation calls atomic_begin(), which returns the old value, and then atomic_end() with the new
/// one, which for a load is the same. Unless `whole_device`, it is atomic only for the threads of its block.
/// `order` is one of the __ATOMIC_ constants.
std::uint64_t atomic_begin(const volatile void* address, int bytes, AtomicOp op, bool whole_device,
                           int order);
void atomic_end(std::uint64_t value);
/// A plain load that bypasses the multiprocessor's own cache.
void load_uncached(void* value, const void* address, std::size_t bytes, std::size_t alignment);
void fence(bool whole_device);

void check_read(const void* address, std::size_t bytes);
void check_write(void* address, std::size_t bytes);

/// Records that the thread ran a `return;`, so that it is not reported for skipping a barrier.
void note_return();
/// Records one iteration of a loop in device code.
void note_turn();

[[noreturn]] void refuse(const char* what);
[[noreturn]] void trap(const char* why);

/// cudaMalloc and cudaFree.
void* allocate(std::size_t bytes);
void release(void* memory);

}  // namespace crossref::sim::abi

#pragma GCC visibility pop
