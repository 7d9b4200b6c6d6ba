// Replaces cuda_bf16.h and HIP's two bfloat16 headers.
#pragma once

#include <crossref_sim/narrow.h>

#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__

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
