// The first thing that a translated file sees: what nvcc defines for sm_80 if CROSSREF_SIM_WARP is 32, and
// what hipcc and PyTorch's ROCm build define for gfx90a if it is 64. CUDA's names work on both, as after
// hipify.
#pragma once

#undef __CUDACC__
#if CROSSREF_SIM_WARP == 64
#define USE_ROCM 1
#define __HIP_PLATFORM_AMD__ 1
#define ROCM_VERSION 60400
#define HIP_VERSION 60400000
#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 4
#define HIP_ENABLE_WARP_SYNC_BUILTINS 1
#ifdef C10_WARP_SIZE
#undef C10_WARP_SIZE
#undef C10_WARP_SIZE_LOWER_BOUND
#undef C10_WARP_SIZE_UPPER_BOUND
#define C10_WARP_SIZE 64
#define C10_WARP_SIZE_LOWER_BOUND 64
#define C10_WARP_SIZE_UPPER_BOUND 64
#endif
#else
#define CUDA_VERSION 12080
#define CUDART_VERSION 12080
#endif

#ifdef CROSSREF_SIM_DEVICE_CODE
#if CROSSREF_SIM_WARP == 64
#define __HIP__ 1
#define __HIPCC__ 1
#define __AMDGCN__ 1
#define __AMDGCN_WAVEFRONT_SIZE 64
#define __AMDGCN_WAVEFRONT_SIZE__ 64
#ifndef CROSSREF_SIM_HOST_PASS
#define __HIP_DEVICE_COMPILE__ 1
#define __GFX9__ 1
#define __gfx90a__ 1
#endif
#else
#define __CUDACC__ 1
#define __NVCC__ 1
#ifndef CROSSREF_SIM_HOST_PASS
#define __CUDA_ARCH__ 800
#endif
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 8
#endif

#include <crossref_sim/atomics.h>
#include <crossref_sim/host_api.h>
#include <crossref_sim/kernel.h>
#include <crossref_sim/math.h>
#include <crossref_sim/warp.h>
#if CROSSREF_SIM_WARP == 64
#include <crossref_sim/hip_atomics.h>
#endif
#endif

#include <crossref_sim/arithmetic.h>
#include <crossref_sim/markers.h>
