// Turns a function of one lane's values into a loop over a warp, with the best vector instructions that this
// processor has.
//
//   const Compute add = vectorized([](u32 a, u32 b) { return a + b; });
//
// The function takes up to three values of 32 or 64 bits, and then perhaps a Mode. It also gets the values of
// inactive lanes, so it must be defined for any.
#pragma once

#include <bit>
#include <tuple>
#include <utility>

#include "sim/ptx/program.h"

namespace crossref::sim::ptx {

/// Instruction::mode.
struct Mode {
  u32 value;
};

enum class VectorLevel : std::uint8_t { baseline, avx2, avx512 };

/// CROSSREF_SIM_VECTORS, which may be `baseline` or `avx2`, lowers it.
VectorLevel vector_level();

template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class Method>
struct Signature;

template <class Class, class Result, class... Parameters>
struct Signature<Result (Class::*)(Parameters...) const> {
  static constexpr bool is_wide = sizeof(Result) == 8;

  template <class T>
  static T fetch(const void* values, int lane, u32 mode) {
    if constexpr (std::is_same_v<T, Mode>) {
      return {mode};
    } else {
      return std::bit_cast<T>(static_cast<const Bits<T>*>(values)[lane]);
    }
  }

  template <std::size_t... index>
  static void loop(void* d, const void* a, const void* b, const void* c, [[maybe_unused]] u32 mode,
                   std::index_sequence<index...>) {
#pragma omp simd
    for (int lane = 0; lane < warp_lanes; ++lane) {
      const Result result = Class{}(fetch<Parameters>(index == 0 ? a : index == 1 ? b : c, lane, mode)...);
      if constexpr (std::is_floating_point_v<Result>) {
        static_cast<Bits<Result>*>(d)[lane] = std::bit_cast<Bits<Result>>(result);
      } else {
        static_cast<Bits<Result>*>(d)[lane] = static_cast<Bits<Result>>(result);
      }
    }
  }

  [[gnu::flatten]] static void baseline(void* d, const void* a, const void* b, const void* c, u32 mode) {
    loop(d, a, b, c, mode, std::index_sequence_for<Parameters...>());
  }
#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,fma")]] static void avx2(void* d, const void* a, const void* b,
                                                             const void* c, u32 mode) {
    loop(d, a, b, c, mode, std::index_sequence_for<Parameters...>());
  }
  [[gnu::flatten, gnu::target("avx512f,avx512dq,avx512vl,avx512bw,fma")]] static void avx512(
      void* d, const void* a, const void* b, const void* c, u32 mode) {
    loop(d, a, b, c, mode, std::index_sequence_for<Parameters...>());
  }
#endif
};

template <class Function>
using SignatureOf = Signature<decltype(&Function::operator())>;

/// For a function that is rare or that no compiler can vectorize. It is compiled only once.
template <class Function>
Compute scalar(Function /*function*/) {
  return SignatureOf<Function>::baseline;
}

template <class Function>
Compute vectorized(Function function) {
#ifdef __x86_64__
  if (vector_level() == VectorLevel::avx512) return SignatureOf<Function>::avx512;
  if (vector_level() == VectorLevel::avx2) return SignatureOf<Function>::avx2;
#endif
  return scalar(function);
}

template <class Visit>
[[gnu::always_inline]] inline void each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Operations between registers and masks of lanes.
struct MaskOperations {
  /// The lanes in which a predicate is true.
  Mask (*to_mask)(const u32* predicate);
  /// Copy the lanes of a register that are in the mask.
  void (*blend)(void* to, const void* from, Mask lanes);
  void (*blend_wide)(void* to, const void* from, Mask lanes);
};

const MaskOperations& mask_operations();

}  // namespace crossref::sim::ptx
