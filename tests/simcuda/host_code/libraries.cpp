// Preloaded by ci/cuda-host-rules. The calls that ATen makes to cuBLAS, cuDNN and cuFFT succeed and do
// nothing, as its launches do. So what those libraries would refuse is not seen.
#include <dlfcn.h>

#include <cstddef>

#include "tests/simcuda/host_code/reads.h"

namespace {

using Word = void*;

/// cuDNN's record of an algorithm. Its zeros mean the first one, which works and needs no memory.
struct AlgorithmRecord {
  int algorithm, status;
  float time;
  std::size_t memory;
  int is_deterministic, math_type;
};

int offer_an_algorithm(int* count, AlgorithmRecord* found) {
  *count = 1;
  constexpr int without_tf32 = 3;
  *found = {.is_deterministic = 1, .math_type = without_tf32};
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SUCCEEDS(name) \
  int name() { return 0; }
#define CREATES(name)                 \
  int name(Word* handle) {            \
    *handle = &crossref_device_reads; \
    return 0;                         \
  }
#define GIVES_ZERO(name, Type, ...)     \
  int name(__VA_ARGS__, Type* result) { \
    *result = 0;                        \
    return 0;                           \
  }
#define CONVOLUTION(pass)                                                                              \
  SUCCEEDS(cudnnConvolution##pass)                                                                     \
  GIVES_ZERO(cudnnGetConvolution##pass##WorkspaceSize, std::size_t, Word, Word, Word, Word, Word, int) \
  int cudnnGetConvolution##pass##Algorithm_v7(Word, Word, Word, Word, Word, int, int* count,           \
                                              AlgorithmRecord* found) {                                \
    return offer_an_algorithm(count, found);                                                           \
  }
#define PRODUCTS(letter)                       \
  SUCCEEDS(cublas##letter##gemm_v2)            \
  SUCCEEDS(cublas##letter##gemmStridedBatched) \
  SUCCEEDS(cublas##letter##gemv_v2)
#define LT_DESCRIPTOR(kind)         \
  CREATES(cublasLt##kind##Create)   \
  SUCCEEDS(cublasLt##kind##Destroy) \
  SUCCEEDS(cublasLt##kind##SetAttribute)
#define CUDNN_DESCRIPTOR(kind)             \
  CREATES(cudnnCreate##kind##Descriptor)   \
  SUCCEEDS(cudnnDestroy##kind##Descriptor) \
  SUCCEEDS(cudnnSet##kind##NdDescriptor)

extern "C" {

crossref::test::DeviceReads crossref_device_reads;

int cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, void* stream) {
  constexpr int device_to_host = 2, not_supported = 801;
  if (kind == device_to_host && crossref_device_reads.are_refused) {
    crossref_device_reads.was_tried = true;
    return not_supported;
  }
  static const auto copy = reinterpret_cast<decltype(&cudaMemcpyAsync)>(dlsym(RTLD_NEXT, "cudaMemcpyAsync"));
  return copy(to, from, bytes, kind, stream);
}

CREATES(cublasCreate_v2)
SUCCEEDS(cublasDestroy_v2)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSetPointerMode_v2)
GIVES_ZERO(cublasGetMathMode, int, Word)
GIVES_ZERO(cublasGetPointerMode_v2, int, Word)
PRODUCTS(S)
PRODUCTS(D)
PRODUCTS(C)
PRODUCTS(Z)
SUCCEEDS(cublasSgemmEx)
SUCCEEDS(cublasGemmEx)
SUCCEEDS(cublasGemmStridedBatchedEx)
SUCCEEDS(cublasSdot_v2)
SUCCEEDS(cublasDdot_v2)
SUCCEEDS(cublasCdotc_v2)
SUCCEEDS(cublasCdotu_v2)
SUCCEEDS(cublasZdotc_v2)
SUCCEEDS(cublasZdotu_v2)
SUCCEEDS(cublasDotEx)

LT_DESCRIPTOR(MatmulDesc)
LT_DESCRIPTOR(MatmulPreference)
LT_DESCRIPTOR(MatrixLayout)
SUCCEEDS(cublasLtMatmul)
int cublasLtMatmulAlgoGetHeuristic(Word, Word, Word, Word, Word, Word, Word, int, Word, int* count) {
  *count = 1;
  return 0;
}

CREATES(cudnnCreate)
SUCCEEDS(cudnnSetStream)
CUDNN_DESCRIPTOR(Tensor)
CUDNN_DESCRIPTOR(Filter)
CUDNN_DESCRIPTOR(Convolution)
SUCCEEDS(cudnnSetConvolutionGroupCount)
SUCCEEDS(cudnnSetConvolutionMathType)
CONVOLUTION(Forward)
CONVOLUTION(BackwardData)
CONVOLUTION(BackwardFilter)
SUCCEEDS(cudnnBatchNormalizationForwardInference)
SUCCEEDS(cudnnBatchNormalizationForwardTrainingEx)
GIVES_ZERO(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, std::size_t, Word, int, int, Word, Word,
           Word, Word, Word)
GIVES_ZERO(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, std::size_t, Word, int, int, Word, Word)

int cufftCreate(int* plan) {
  *plan = 1;
  return 0;
}
SUCCEEDS(cufftDestroy)
SUCCEEDS(cufftSetAutoAllocation)
SUCCEEDS(cufftSetStream)
SUCCEEDS(cufftSetWorkArea)
SUCCEEDS(cufftXtExec)
GIVES_ZERO(cufftXtMakePlanMany, std::size_t, int, int, Word, Word, Word, Word, int, Word, Word, Word, int,
           Word)
}
// NOLINTEND(bugprone-macro-parentheses)
