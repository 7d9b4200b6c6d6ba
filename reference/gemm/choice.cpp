// Chooses the build of the matrix product that suits the processor.
#include "reference/gemm/gemm.h"

namespace crossref::reference {

void gemm(const Gemm& call) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return gemm_avx512(call);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return gemm_avx2(call);
#endif
  gemm_plain(call);
}

}  // namespace crossref::reference
