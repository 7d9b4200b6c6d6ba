// Replaces cuda_fp16.h and hip/hip_fp16.h.
#pragma once

#include <crossref_sim/narrow.h>

#define __CUDA_FP16_H__
#define __CUDA_FP16_TYPES_EXIST__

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
