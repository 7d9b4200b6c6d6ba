// The sizes and alignments of CUB's TempStorage types. Kernels compute their launch's shared memory from
// them, and place their own data behind them. tests/sim/cub_sizes.cu holds them against the real headers.
#pragma once

#include <crossref_sim/kernel.h>

#include <algorithm>
#include <bit>

namespace cub::detail {

struct Footprint {
  std::size_t size, alignment;

  [[nodiscard]] constexpr Footprint times(int count) const { return {size * count, alignment}; }
  [[nodiscard]] constexpr Footprint aligned(std::size_t to) const {
    const std::size_t most = std::max(to, alignment);
    return {(size + most - 1) / most * most, most};
  }
  /// TempStorage is an array of words, of 16 bytes at most.
  [[nodiscard]] constexpr Footprint in_words() const { return {size, std::min<std::size_t>(alignment, 16)}; }
};

inline constexpr Footprint no_storage{1, 1};

template <class T>
inline constexpr Footprint footprint_of{sizeof(T), alignof(T)};

constexpr Footprint side_by_side(std::initializer_list<Footprint> members) {
  Footprint whole{0, 1};
  for (const Footprint member : members) {
    whole.size = Footprint{whole.size, 1}.aligned(member.alignment).size + member.size;
    whole.alignment = std::max(whole.alignment, member.alignment);
  }
  return whole.aligned(1);
}

constexpr Footprint overlaid(Footprint a, Footprint b) {
  return Footprint{std::max(a.size, b.size), a.alignment}.aligned(b.alignment);
}

template <Footprint footprint>
struct Storage {
  alignas(footprint.in_words().alignment) unsigned char bytes[footprint.size];

  /// The storage as an array of T.
  template <class T>
  T& at(int index) {
    return reinterpret_cast<T*>(bytes)[index];
  }
};

static constexpr int warps_of(int threads) { return (threads + warpSize - 1) / warpSize; }

/// Only a warp whose width is no power of two exchanges through memory.
constexpr Footprint warp_storage(Footprint item, unsigned width, bool reduces) {
  if (std::has_single_bit(width)) return no_storage;
  const int cells = width + std::bit_floor(width);
  return (reduces ? side_by_side({item.times(cells), no_storage.times(cells)}) : item.times(cells))
      .in_words();
}

static constexpr int raking_threads(int threads) {
  return (threads + warps_of(threads) - 1) / warps_of(threads);
}

static constexpr Footprint raking_grid(Footprint item, int threads) {
  const int segment = warps_of(threads), padding = segment > 2 && segment % 2 == 0;
  return item.times(raking_threads(threads) * (segment + padding)).aligned(16).in_words();
}

static constexpr Footprint raking_reduction(Footprint item, int threads, bool commutes) {
  const Footprint any =
      overlaid(warp_storage(item, raking_threads(threads), true), raking_grid(item, threads));
  if (!commutes) return any;
  return overlaid(any, side_by_side({no_storage, raking_grid(item, std::max(1, threads - warpSize))}));
}

static constexpr Footprint warp_reductions(Footprint item, int threads) {
  const int warps = warps_of(threads);
  return side_by_side(
      {warp_storage(item, std::min(threads, warpSize), true).times(warps), item.times(warps), item});
}

static constexpr Footprint block_scan(Footprint item, int threads, bool by_warps) {
  const int warps = warps_of(threads);
  if (by_warps && threads % warpSize == 0)
    return side_by_side({item.times(warps), no_storage.times(warps), item}).aligned(32);
  return side_by_side({warp_storage(item, raking_threads(threads), false), raking_grid(item, threads), item});
}

/// For a load or a store that transposes. If it is sliced in time, the warps take turns.
static constexpr Footprint block_exchange(Footprint item, int threads, int items, bool is_sliced) {
  const int cells = (is_sliced ? std::min(threads, warpSize) : threads) * items;
  const int padding = items > 4 && std::has_single_bit(unsigned(items)) ? cells / 32 : 0;
  return item.times(cells + padding).aligned(16).in_words();
}

}  // namespace cub::detail
