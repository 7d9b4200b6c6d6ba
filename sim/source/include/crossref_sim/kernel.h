// Thread coordinates, barriers and fences, and what the translator writes for kernels, launches and shared
// variables.
#pragma once

#include <crossref_sim/runtime_api.h>
#include <crossref_sim/types.h>

#include <cassert>
#include <cstdio>
#include <cstring>

namespace crossref::sim {

struct Coordinates {
  uint3 thread, block, block_size, grid_size;
};

}  // namespace crossref::sim

extern "C" __attribute__((visibility("default"))) const crossref::sim::Coordinates crossref_sim_position;

static constexpr const uint3& threadIdx = crossref_sim_position.thread;
static constexpr const uint3& blockIdx = crossref_sim_position.block;
static constexpr const uint3& blockDim = crossref_sim_position.block_size;
static constexpr const uint3& gridDim = crossref_sim_position.grid_size;
static constexpr int warpSize = CROSSREF_SIM_WARP;

CROSSREF_SIM_INLINE void __syncthreads() { crossref::sim::abi::barrier(false); }
CROSSREF_SIM_INLINE int __syncthreads_count(int predicate) {
  return crossref::sim::abi::barrier(predicate).yes;
}
CROSSREF_SIM_INLINE int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
CROSSREF_SIM_INLINE int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }

CROSSREF_SIM_INLINE void __threadfence_block() { crossref::sim::abi::fence(false); }
CROSSREF_SIM_INLINE void __threadfence() { crossref::sim::abi::fence(true); }
CROSSREF_SIM_INLINE void __threadfence_system() { crossref::sim::abi::fence(true); }
CROSSREF_SIM_INLINE void __nanosleep(unsigned) {}
[[noreturn]] CROSSREF_SIM_INLINE void __trap() { crossref::sim::abi::trap("__trap()"); }

// Kernels keep an address of shared memory in 32 bits, so here it is the distance from the dynamic part.
CROSSREF_SIM_INLINE std::size_t __cvta_generic_to_shared(const volatile void* address) {
  return static_cast<unsigned>(std::uintptr_t(address) -
                               (std::uintptr_t(crossref::sim::abi::dynamic_shared) & -4096));
}
CROSSREF_SIM_INLINE void* __cvta_shared_to_generic(std::size_t address) {
  return (void*)((std::uintptr_t(crossref::sim::abi::dynamic_shared) & -4096) + static_cast<int>(address));
}
#define CROSSREF_SIM_SPACE(space)                                                  \
  CROSSREF_SIM_INLINE std::size_t __cvta_generic_to_##space(const void* address) { \
    return std::size_t(address);                                                   \
  }                                                                                \
  CROSSREF_SIM_INLINE void* __cvta_##space##_to_generic(std::size_t address) { return (void*)address; }
CROSSREF_SIM_SPACE(global)
CROSSREF_SIM_SPACE(constant)
CROSSREF_SIM_SPACE(local)
#undef CROSSREF_SIM_SPACE

#define CROSSREF_SIM_LOAD(name)                  \
  template <class T>                             \
  CROSSREF_SIM_INLINE T name(const T* address) { \
    return *address;                             \
  }
#define CROSSREF_SIM_STORE(name)                                             \
  template <class T>                                                         \
  CROSSREF_SIM_INLINE void name(T* address, std::type_identity_t<T> value) { \
    *address = value;                                                        \
  }
CROSSREF_SIM_LOAD(__ldg)
CROSSREF_SIM_LOAD(__ldca)
CROSSREF_SIM_LOAD(__ldcs)
CROSSREF_SIM_LOAD(__ldlu)
CROSSREF_SIM_LOAD(__builtin_nontemporal_load)
CROSSREF_SIM_STORE(__stcg)
CROSSREF_SIM_STORE(__stcs)
CROSSREF_SIM_STORE(__stwb)
CROSSREF_SIM_STORE(__stwt)
#undef CROSSREF_SIM_LOAD
template <class T>
CROSSREF_SIM_INLINE T __ldcg(const T* address) {
  T value;
  crossref::sim::abi::load_uncached(&value, address, sizeof value, alignof(T));
  return value;
}
template <class T>
CROSSREF_SIM_INLINE T __ldcv(const T* address) {
  return __ldcg(address);
}
#undef CROSSREF_SIM_STORE

namespace crossref::sim {

/// Every thread works on its own copy of the arguments. All device code is inlined, as on a GPU, since g++
/// does not instrument a struct that is passed to or returned from a call.
template <class Body>
__attribute__((flatten)) void run_thread(const void* arguments) {
  Body body = *static_cast<const Body*>(arguments);
  body();
}

constexpr unsigned max_threads_of(unsigned threads = 0, unsigned = 0, unsigned = 0) { return threads; }

template <class Body>
CROSSREF_SIM_INLINE void submit(const char* name, unsigned max_threads, const Body& body) {
  abi::submit({name, max_threads, run_thread<Body>, &body, sizeof body});
}

static inline void launch(const char* file, int line, dim3 grid, dim3 block, std::size_t dynamic_shared = 0,
                          cudaStream_t = nullptr) {
  abi::launch({{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, dynamic_shared, warpSize, file, line});
}

template <class T, std::size_t alignment>
struct Guarded {
  char before[abi::shared_guard];
  // nvcc aligns shared arrays generously, and kernels rely on that for vector access.
  union alignas(alignment > 16 ? alignment : 16) {
    char none = 0;
    T value;
  };
  char after[abi::shared_guard];

  constexpr Guarded() : before(), after() {}
};

CROSSREF_SIM_INLINE constexpr void note_return() {
  if (!std::is_constant_evaluated()) abi::note_return();
}

CROSSREF_SIM_INLINE constexpr void note_turn() {
  if (!std::is_constant_evaluated()) abi::note_turn();
}

// g++ does not instrument memcpy and memset, so these check the accesses explicitly.
CROSSREF_SIM_INLINE void* checked_memcpy(void* to, const void* from, std::size_t bytes) {
  abi::check_read(from, bytes);
  abi::check_write(to, bytes);
  return __builtin_memcpy(to, from, bytes);
}

CROSSREF_SIM_INLINE void* checked_memset(void* to, int value, std::size_t bytes) {
  abi::check_write(to, bytes);
  return __builtin_memset(to, value, bytes);
}

[[noreturn]] CROSSREF_SIM_INLINE void assertion_failed(const char* condition, const char*, unsigned,
                                                       const char*) {
  abi::trap(condition);
}

}  // namespace crossref::sim

template <class... Parameters, class... Arguments>
static cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                                      Arguments&&... arguments) {
  kernel(static_cast<Arguments&&>(arguments)...);
  crossref::sim::launch(config->file, config->line, config->gridDim, config->blockDim,
                        config->dynamicSmemBytes);
  return cudaSuccess;
}
