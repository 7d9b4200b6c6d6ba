// What async_ampere.cu and async_hopper.cu share. Each of their kernels is sound, unless it is launched with
// a `Change` that plants a fault. So a fault and its twin are the same code, and differ in one branch.
//
//   PROGRAM KERNEL:CHANGE...    runs each, and prints those whose results are wrong
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

/// A name that a kernel can compare with a literal, as in `change == "no_wait"`.
struct Change {
  unsigned hash;

  static __host__ __device__ constexpr unsigned hash_of(const char* name) {
    return *name == 0 ? 0 : *name + 131 * hash_of(name + 1);
  }
  __host__ __device__ consteval Change(const char* name) : hash(hash_of(name)) {}
  explicit Change(const std::string& name) : hash(hash_of(name.c_str())) {}
  __host__ __device__ constexpr bool operator==(Change other) const { return hash == other.hash; }
};

/// Enough to use each of two stages three times, so that each phase of its barriers comes round again.
constexpr int rounds = 6;

/// Managed memory that holds `value(0)`, `value(1)` and so on.
template <class T = int, class Value>
T* filled(int count, Value value) {
  T* data = nullptr;
  if (cudaMallocManaged(&data, count * sizeof(T)) != cudaSuccess) std::abort();
  for (int i = 0; i < count; ++i) data[i] = value(i);
  return data;
}
/// No two are equal, because a write that changes nothing is not a race.
inline int* counting(int count) {
  return filled(count, [](int i) { return i + 1; });
}
template <class T = int>
T* zeros(int count) {
  return filled<T>(count, [](int) { return 0; });
}

/// Waits for the launch, and compares its results.
template <class T, class Value>
bool holds(const T* data, int count, Value value) {
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return false;
  for (int i = 0; i < count; ++i) {
    if (data[i] != value(i)) return false;
  }
  return true;
}

/// Most kernels pass tiles of this many integers through shared memory. As many threads sum them, each at the
/// mirror image of its own place, so that the two warps depend on each other.
constexpr int tile_size = 64;
constexpr int tile_bytes = tile_size * sizeof(int);
__host__ __device__ constexpr int mirrored(int i) { return tile_size - 1 - i; }

inline int sum_of_tiles(int thread) {
  return rounds * (mirrored(thread % tile_size) + 1) + tile_size * rounds * (rounds - 1) / 2;
}

using Summing = void (*)(int* in, int* out, Change change);
using Specimen = std::function<bool(Change)>;

inline Specimen sums_tiles(Summing kernel, int threads = tile_size, int blocks = 1) {
  return [=](Change change) {
    int* out = zeros(blocks * tile_size);
    kernel<<<blocks, threads>>>(counting(rounds * tile_size), out, change);
    return holds(out, blocks * tile_size, sum_of_tiles);
  };
}

inline int run(const std::map<std::string, Specimen>& specimens, int argc, char** argv) {
  int status = 0;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const std::size_t colon = word.find(':');
    if (specimens.at(word.substr(0, colon))(Change(word.substr(colon + 1)))) continue;
    std::printf("%s gave wrong results\n", argv[i]);
    status = 3;
  }
  return status;
}
