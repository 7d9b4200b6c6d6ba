// Shuffles, votes and reductions within a warp.
#pragma once

#include <crossref_sim/kernel.h>

// The two warp sizes get different symbols, in case one program links both.
#define CROSSREF_SIM_WARP_INLINE static CROSSREF_SIM_INLINE

namespace crossref::sim {

using LaneMask = std::conditional_t<CROSSREF_SIM_WARP == 64, unsigned long long, unsigned>;

#if CROSSREF_SIM_WARP == 64
/// A mask as a kernel passes it.
struct GivenMask {
  LaneMask lanes;

  template <class T>
  CROSSREF_SIM_INLINE GivenMask(T mask) : lanes(mask) {
    static_assert(std::is_integral_v<T> && sizeof(T) == 8, "HIP needs a mask of 64 bits, such as ~0ULL");
  }
  CROSSREF_SIM_INLINE operator LaneMask() const { return lanes; }
};
#else
using GivenMask = LaneMask;
#endif

CROSSREF_SIM_WARP_INLINE int thread_number() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
CROSSREF_SIM_WARP_INLINE int lane_number() { return thread_number() & (warpSize - 1); }

// The lane that each kind of shuffle reads. Past the edge of its segment, a lane reads itself.
CROSSREF_SIM_WARP_INLINE int lane_at(int index, int width) {
  return (lane_number() & -width) + (index & (width - 1));
}
CROSSREF_SIM_WARP_INLINE int lane_up(unsigned delta, int width) {
  const int lane = lane_number();
  return unsigned(lane & (width - 1)) < delta ? lane : lane - delta;
}
CROSSREF_SIM_WARP_INLINE int lane_down(unsigned delta, int width) {
  const int lane = lane_number();
  return (lane & (width - 1)) + delta >= unsigned(width) ? lane : lane + delta;
}
CROSSREF_SIM_WARP_INLINE int lane_xor(int bits, int width) {
  const int lane = lane_number();
  return unsigned(lane ^ bits) >= unsigned((lane & -width) + width) ? lane : lane ^ bits;
}

/// NVIDIA's instruction reads only five bits of its operand, so an offset of 32 acts as 0.
CROSSREF_SIM_WARP_INLINE int lane_operand(int operand) { return warpSize == 32 ? operand & 31 : operand; }

template <class T>
CROSSREF_SIM_INLINE std::uint64_t to_word(T value) {
  static_assert(sizeof(T) <= 8, "a warp operation moves 8 bytes at most");
  return bits_as<Unsigned<sizeof(T)>>(value);
}

template <class T>
CROSSREF_SIM_INLINE T from_word(std::uint64_t word) {
  if constexpr (std::is_same_v<T, bool>) {
    return (word & 1) != 0;
  } else {
    return bits_as<T>(static_cast<Unsigned<sizeof(T)>>(word));
  }
}

template <class T>
CROSSREF_SIM_WARP_INLINE T shuffle(LaneMask mask, T value, int source) {
  return from_word<T>(abi::warp_masked(abi::WarpOp::shuffle, mask, to_word(value), source & (warpSize - 1)));
}

template <class T>
CROSSREF_SIM_WARP_INLINE T shuffle(T value, int source) {
  return from_word<T>(abi::warp_converged(abi::WarpOp::shuffle, to_word(value), source & (warpSize - 1)));
}

template <class T, class Combine>
CROSSREF_SIM_WARP_INLINE T reduce_lanes(LaneMask mask, T value, Combine combine) {
  LaneMask rest = abi::warp_masked(abi::WarpOp::ballot, mask, 1, 0);
  T total = shuffle(mask, value, __builtin_ctzll(rest));
  while ((rest &= rest - 1) != 0) total = combine(total, shuffle(mask, value, __builtin_ctzll(rest)));
  return total;
}

}  // namespace crossref::sim

#define CROSSREF_SIM_SHUFFLE(name, lane_of)                                                             \
  template <class T>                                                                                    \
  CROSSREF_SIM_WARP_INLINE T name##_sync(crossref::sim::GivenMask mask, T value, int operand,           \
                                         int width = warpSize) {                                        \
    return crossref::sim::shuffle(mask, value,                                                          \
                                  crossref::sim::lane_of(crossref::sim::lane_operand(operand), width)); \
  }                                                                                                     \
  template <class T>                                                                                    \
  CROSSREF_SIM_WARP_INLINE T name(T value, int operand, int width = warpSize) {                         \
    static_assert(warpSize == 64 || sizeof(T) == 0, #name " is gone since sm_70: use " #name "_sync");  \
    return crossref::sim::shuffle(value, crossref::sim::lane_of(operand, width));                       \
  }
CROSSREF_SIM_SHUFFLE(__shfl, lane_at)
CROSSREF_SIM_SHUFFLE(__shfl_up, lane_up)
CROSSREF_SIM_SHUFFLE(__shfl_down, lane_down)
CROSSREF_SIM_SHUFFLE(__shfl_xor, lane_xor)
#undef CROSSREF_SIM_SHUFFLE

CROSSREF_SIM_WARP_INLINE void __syncwarp(crossref::sim::GivenMask mask) {
  crossref::sim::abi::warp_masked(crossref::sim::abi::WarpOp::sync, mask, 0, 0);
}

CROSSREF_SIM_WARP_INLINE crossref::sim::LaneMask __activemask() {
  return crossref::sim::abi::warp_converged(crossref::sim::abi::WarpOp::active, 0, 0);
}

CROSSREF_SIM_WARP_INLINE crossref::sim::LaneMask __ballot_sync(crossref::sim::GivenMask mask, int predicate) {
  return crossref::sim::abi::warp_masked(crossref::sim::abi::WarpOp::ballot, mask, predicate != 0, 0);
}
CROSSREF_SIM_WARP_INLINE int __any_sync(crossref::sim::GivenMask mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0;
}
CROSSREF_SIM_WARP_INLINE int __all_sync(crossref::sim::GivenMask mask, int predicate) {
  return __ballot_sync(mask, !predicate) == 0;
}

template <class T>
CROSSREF_SIM_WARP_INLINE crossref::sim::LaneMask __match_any_sync(crossref::sim::GivenMask mask, T value) {
  return crossref::sim::abi::warp_masked(crossref::sim::abi::WarpOp::match, mask,
                                         crossref::sim::to_word(value), 0);
}

template <class T>
CROSSREF_SIM_WARP_INLINE crossref::sim::LaneMask __match_all_sync(crossref::sim::GivenMask mask, T value,
                                                                  int* same) {
  const auto matching = __match_any_sync(mask, value);
  *same = matching == __ballot_sync(mask, 1);
  return *same ? crossref::sim::LaneMask{mask} : 0;
}

#define CROSSREF_SIM_REDUCE(name, combined)                                             \
  template <class T>                                                                    \
    requires std::is_integral_v<T>                                                      \
  CROSSREF_SIM_WARP_INLINE T name(crossref::sim::GivenMask mask, T value) {             \
    return crossref::sim::reduce_lanes(mask, value, [](T a, T b) { return combined; }); \
  }
CROSSREF_SIM_REDUCE(__reduce_add_sync, a + b)
CROSSREF_SIM_REDUCE(__reduce_min_sync, a < b ? a : b)
CROSSREF_SIM_REDUCE(__reduce_max_sync, a < b ? b : a)
CROSSREF_SIM_REDUCE(__reduce_and_sync, a& b)
CROSSREF_SIM_REDUCE(__reduce_or_sync, a | b)
CROSSREF_SIM_REDUCE(__reduce_xor_sync, a ^ b)
#undef CROSSREF_SIM_REDUCE

#if CROSSREF_SIM_WARP == 64
CROSSREF_SIM_WARP_INLINE void __syncwarp() { __activemask(); }
CROSSREF_SIM_WARP_INLINE void __builtin_amdgcn_wave_barrier() { __activemask(); }
CROSSREF_SIM_WARP_INLINE void __builtin_amdgcn_fence(int, const char* scope) {
  crossref::sim::abi::fence(scope[0] != 'w');  // "wavefront" and "workgroup"
}
CROSSREF_SIM_WARP_INLINE constexpr unsigned __builtin_amdgcn_wavefrontsize() { return 64; }
CROSSREF_SIM_WARP_INLINE unsigned __lane_id() { return crossref::sim::lane_number(); }
CROSSREF_SIM_WARP_INLINE unsigned long long __ballot(int predicate) {
  return crossref::sim::abi::warp_converged(crossref::sim::abi::WarpOp::ballot, predicate != 0, 0);
}
CROSSREF_SIM_WARP_INLINE int __any(int predicate) { return __ballot(predicate) != 0; }
CROSSREF_SIM_WARP_INLINE int __all(int predicate) { return __ballot(!predicate) == 0; }
#else
CROSSREF_SIM_WARP_INLINE void __syncwarp() { __syncwarp(0xffffffff); }
#endif
