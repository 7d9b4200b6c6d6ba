crossref_part(reference GLOB *.cpp gemm/choice.cpp USES Eigen3::Eigen)
target_precompile_headers(crossref-reference PRIVATE <algorithm> <cmath> <numeric> eigen.h formula.h)

# Further arguments are the flags of the instruction set.
function(crossref_gemm name)
  crossref_part(gemm-${name} GLOB gemm/product.cpp USES Eigen3::Eigen)
  target_compile_definitions(crossref-gemm-${name} PRIVATE Eigen=Eigen_${name} CROSSREF_GEMM=gemm_${name})
  target_compile_options(crossref-gemm-${name} PRIVATE ${ARGN})
endfunction()

crossref_gemm(plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  crossref_gemm(avx2 -mavx2 -mfma)
  # g++ 12 finds fault with its own AVX-512 headers.
  crossref_gemm(avx512 -mavx512f -mavx512dq -mfma $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()
