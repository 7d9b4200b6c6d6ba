#include "sim/ptx/lanes.h"

#include <cstdlib>
#include <string_view>

namespace crossref::sim::ptx {
namespace {

constexpr auto lane_bits = [] {
  std::array<Mask, warp_lanes> bits{};
  for (int lane = 0; lane < warp_lanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

[[gnu::always_inline]] inline Mask gather_mask(const u32* predicate) {
  Mask lanes = 0;
#pragma omp simd reduction(| : lanes)
  for (int lane = 0; lane < warp_lanes; ++lane) lanes |= lane_bits[lane] & (0 - predicate[lane]);
  return lanes;
}

template <class T>
[[gnu::always_inline]] inline void blend_lanes(void* to, const void* from, Mask lanes) {
  T* kept = static_cast<T*>(to);
#pragma omp simd
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const T taken = (lanes & lane_bits[lane]) != 0 ? ~T{0} : 0;
    kept[lane] ^= (kept[lane] ^ static_cast<const T*>(from)[lane]) & taken;
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CROSSREF_MASK_OPERATIONS(Name, attributes)                                          \
  struct Name {                                                                             \
    attributes static Mask to_mask(const u32* predicate) { return gather_mask(predicate); } \
    attributes static void blend(void* to, const void* from, Mask lanes) {                  \
      blend_lanes<u32>(to, from, lanes);                                                    \
    }                                                                                       \
    attributes static void blend_wide(void* to, const void* from, Mask lanes) {             \
      blend_lanes<u64>(to, from, lanes);                                                    \
    }                                                                                       \
    static constexpr MaskOperations all{to_mask, blend, blend_wide};                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

CROSSREF_MASK_OPERATIONS(BaselineMasks, );
#ifdef __x86_64__
CROSSREF_MASK_OPERATIONS(Avx2Masks, [[gnu::target("avx2")]]);
CROSSREF_MASK_OPERATIONS(Avx512Masks, [[gnu::target("avx512f,avx512dq,avx512vl,avx512bw")]]);
#endif

VectorLevel find_vector_level() {
#ifdef __x86_64__
  const char* given = std::getenv("CROSSREF_SIM_VECTORS");
  const std::string_view limit = given != nullptr ? given : "";
  __builtin_cpu_init();
  if (limit != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512bw");
    return has_avx512 && limit != "avx2" ? VectorLevel::avx512 : VectorLevel::avx2;
  }
#endif
  return VectorLevel::baseline;
}

}  // namespace

VectorLevel vector_level() {
  static const VectorLevel level = find_vector_level();
  return level;
}

const MaskOperations& mask_operations() {
#ifdef __x86_64__
  if (vector_level() == VectorLevel::avx512) return Avx512Masks::all;
  if (vector_level() == VectorLevel::avx2) return Avx2Masks::all;
#endif
  return BaselineMasks::all;
}

}  // namespace crossref::sim::ptx
