// The product of two float64 matrices, using the widest SIMD instructions that the processor has.
#pragma once

#include <cstdint>

namespace crossref::reference {

/// `c` [m, n] becomes `a` [m, k] times `b` [k, n], all row-major.
struct Gemm {
  const double* a;
  const double* b;
  double* c;
  int64_t m;
  int64_t k;
  int64_t n;
  bool b_is_transposed = false;  ///< It is stored as [n, k].
};

void gemm(const Gemm& call);

// These all come from product.cpp, which is compiled once for each instruction set.
void gemm_plain(const Gemm& call);
void gemm_avx2(const Gemm& call);
void gemm_avx512(const Gemm& call);

}  // namespace crossref::reference
