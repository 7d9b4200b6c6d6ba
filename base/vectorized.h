// For loops that should use the widest vectors of the processor that they run on.
#pragma once

/// The function is compiled for AVX-512, for AVX2 and for any x86-64, and the loader picks one. What it calls
/// must be inlined to take part.
#if defined(__x86_64__) && !defined(__clang__)
#define CROSSREF_VECTORIZED \
  [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define CROSSREF_VECTORIZED
#endif
