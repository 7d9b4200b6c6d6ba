// Moves a chunk of adjacent elements between memory and float registers. A full, aligned chunk takes one
// instruction, and any other goes element by element, so kernels need only the alignment of one element.
#pragma once

#include <cstdint>

#include "kernels/device/vendor.cuh"

namespace fused {

/// The elements in 16 bytes, the widest load on both vendors' devices.
template <class T>
constexpr int chunk_size = 16 / sizeof(T);

template <int N>
struct Floats {
  float values[N];

  FUSED_DEVICE float& operator[](int i) { return values[i]; }
  FUSED_DEVICE float operator[](int i) const { return values[i]; }
};

template <class T, int N>
struct alignas(lesser<int>(sizeof(T) * N, 16)) Packed {
  T values[N];
};

template <int N, class T>
FUSED_DEVICE bool can_pack(const T* address, int64_t left) {
  return left >= N && reinterpret_cast<std::uintptr_t>(address) % alignof(Packed<T, N>) == 0;
}

/// Only `left` elements exist from `from` on. The others read as `padding`.
template <int N, class T>
FUSED_DEVICE Floats<N> load(const T* from, int64_t left, float padding = 0) {
  Floats<N> chunk;
  if (can_pack<N>(from, left)) {
    const Packed<T, N> packed = *reinterpret_cast<const Packed<T, N>*>(from);
#pragma unroll
    for (int i = 0; i < N; ++i) chunk[i] = widen(packed.values[i]);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) chunk[i] = i < left ? widen(from[i]) : padding;
  }
  return chunk;
}

/// A chunk of a vector that may be null, and then reads as `otherwise`.
template <int N, class T>
FUSED_DEVICE Floats<N> load_optional(const T* vector, int64_t at, int64_t left, float otherwise) {
  return vector != nullptr ? load<N>(vector + at, left, otherwise) : load<N>(vector, 0, otherwise);
}

/// Writes at most `left` elements.
template <int N, class T>
FUSED_DEVICE void store(const Floats<N>& chunk, T* to, int64_t left) {
  if (can_pack<N>(to, left)) {
    Packed<T, N> packed;
#pragma unroll
    for (int i = 0; i < N; ++i) narrow(chunk[i], packed.values[i]);
    *reinterpret_cast<Packed<T, N>*>(to) = packed;
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < left) narrow(chunk[i], to[i]);
    }
  }
}

/// Four floats of a shared-memory tile, whose rows are 16-byte aligned.
FUSED_DEVICE Packed<float, 4> four_at(const float* tile) {
  return *reinterpret_cast<const Packed<float, 4>*>(tile);
}

template <class T>
FUSED_DEVICE const T* row_of(const Rows& rows, int64_t row) {
  return static_cast<const T*>(rows.data) + row * rows.stride;
}

template <class T>
FUSED_DEVICE const T* row_of(const RowsIn4d& rows, int64_t i, int64_t j, int64_t k) {
  return static_cast<const T*>(rows.data) + i * rows.strides[0] + j * rows.strides[1] + k * rows.strides[2];
}

}  // namespace fused
