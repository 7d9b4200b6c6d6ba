// An attribute for loops that should use the widest SIMD instructions of the processor that they run on.
#pragma once

/// The function is compiled for AVX-512, for AVX2 and for baseline x86-64, and the loader picks one version.
/// The functions that it calls benefit only if they are inlined.
#if defined(__x86_64__) && !defined(__clang__)
#define CROSSREF_VECTORIZED \
  [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define CROSSREF_VECTORIZED
#endif
