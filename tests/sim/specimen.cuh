// What the files of specimens share.
#pragma once

#include <cuda_runtime.h>

#include "tests/sim/specimen.h"

#ifndef CROSSREF_SIM_WARP
// tests/device/test_specimens.py runs the same kernels on the virtual GPU. Their host code reads device
// memory, and needs the size of a warp.
#define warpSize 32
#define cudaMalloc cudaMallocManaged
#define __atomic_load_n(address, order) __nv_atomic_load_n(address, order)
#define __atomic_store_n(address, value, order) __nv_atomic_store_n(address, value, order)
constexpr auto all_lanes = ~0U;
#else
constexpr auto all_lanes = ~crossref::sim::LaneMask{0};
#endif

#define SPECIMEN(name, fault)                                                                             \
  static bool run_##name();                                                                               \
  static const bool added_##name =                                                                        \
      (crossref::sim::test::specimens().push_back({#name, __FILE__, fault, warpSize, run_##name}), true); \
  static bool run_##name()

#define SOUND(name) SPECIMEN(name, std::nullopt)

/// Launches a kernel that has a fault of this kind.
#define FAULTY(name, kind, ...)                    \
  SPECIMEN(name, crossref::sim::FaultKind::kind) { \
    __VA_ARGS__;                                   \
    return true;                                   \
  }

/// Device memory that holds first, first + step, ...
template <class T>
struct Array {
  T* data;
  int size;

  explicit Array(int size, T first = 0, T step = 0) : size(size) {
    cudaMalloc(&data, size * sizeof(T));
    for (int i = 0; i < size; ++i) data[i] = first + T(i) * step;
  }
  Array(const Array&) = delete;
  ~Array() { cudaFree(data); }
  operator T*() const { return data; }

  bool holds(auto expected) const {
    for (int i = 0; i < size; ++i) {
      if (!(data[i] == expected(i))) return false;
    }
    return true;
  }
};

using Floats = Array<float>;
using Ints = Array<int>;

/// 1, 2, 3, ...
inline Floats counting(int size) { return Floats(size, 1, 1); }
constexpr int sum_to(int n) { return n * (n + 1) / 2; }
