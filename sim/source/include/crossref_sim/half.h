// Replaces cuda_fp16.h and hip/hip_fp16.h.
#pragma once

#include <crossref_sim/narrow.h>

#define __CUDA_FP16_H__
#define __CUDA_FP16_TYPES_EXIST__

// harness/backends/sim_build.cpp looks for these lines.
#if CROSSREF_SIM_WARP == 64 ? defined(__HIP_NO_HALF_CONVERSIONS__) : defined(__CUDA_NO_HALF_CONVERSIONS__)
template <>
inline constexpr bool crossref::sim::lacks_conversions<CrossrefBinary16> = true;
#endif
#if CROSSREF_SIM_WARP == 64 ? defined(__HIP_NO_HALF_OPERATORS__) : defined(__CUDA_NO_HALF_OPERATORS__)
template <>
inline constexpr bool crossref::sim::lacks_operators<CrossrefBinary16> = true;
#endif
#if CROSSREF_SIM_WARP == 64 ? defined(__HIP_NO_HALF_OPERATORS__) : defined(__CUDA_NO_HALF2_OPERATORS__)
template <>
inline constexpr bool crossref::sim::lacks_pair_operators<CrossrefBinary16> = true;
#endif

using __half = crossref::sim::Narrow<CrossrefBinary16>;
using __half2 = crossref::sim::NarrowPair<CrossrefBinary16>;
using __half_raw = crossref::sim::NarrowRaw<CrossrefBinary16>;
using __half2_raw = crossref::sim::NarrowPairRaw<CrossrefBinary16>;
using __nv_half = __half;
using __nv_half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
using half = __half;
using half2 = __half2;

CROSSREF_SIM_NARROW_INTRINSICS(half, CrossrefBinary16, __half, __half2)
