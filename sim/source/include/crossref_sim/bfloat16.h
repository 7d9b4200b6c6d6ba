// Replaces cuda_bf16.h and HIP's two bfloat16 headers.
#pragma once

#include <crossref_sim/narrow.h>

#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__

// harness/backends/sim_build.cpp looks for these lines.
#if CROSSREF_SIM_WARP == 32 && defined(__CUDA_NO_BFLOAT16_CONVERSIONS__)
template <>
inline constexpr bool crossref::sim::lacks_conversions<CrossrefBFloat16> = true;
#endif
#if CROSSREF_SIM_WARP == 32 && defined(__CUDA_NO_BFLOAT16_OPERATORS__)
template <>
inline constexpr bool crossref::sim::lacks_operators<CrossrefBFloat16> = true;
#endif
#if CROSSREF_SIM_WARP == 32 && defined(__CUDA_NO_BFLOAT162_OPERATORS__)
template <>
inline constexpr bool crossref::sim::lacks_pair_operators<CrossrefBFloat16> = true;
#endif

using __nv_bfloat16 = crossref::sim::Narrow<CrossrefBFloat16>;
using __nv_bfloat162 = crossref::sim::NarrowPair<CrossrefBFloat16>;
using __nv_bfloat16_raw = crossref::sim::NarrowRaw<CrossrefBFloat16>;
using __nv_bfloat162_raw = crossref::sim::NarrowPairRaw<CrossrefBFloat16>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
using __hip_bfloat16 = __nv_bfloat16;
using __hip_bfloat162 = __nv_bfloat162;
using __hip_bfloat16_raw = __nv_bfloat16_raw;
using __hip_bfloat162_raw = __nv_bfloat162_raw;
using hip_bfloat16 = __nv_bfloat16;

CROSSREF_SIM_NARROW_INTRINSICS(bfloat16, CrossrefBFloat16, __nv_bfloat16, __nv_bfloat162)
