// The part of CUDA's runtime API that a launch needs; host_api.h has more. All work runs synchronously, so
// streams and events do nothing. An invalid launch is reported as a fault of the kernel, not as an error
// code.
#pragma once

#include <crossref_sim/types.h>

#include <cstring>

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInitializationError = 3,
  cudaErrorCudartUnloading = 4,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInvalidDeviceFunction = 98,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
  cudaErrorLaunchOutOfResources = 701,
  cudaErrorLaunchFailure = 719,
  cudaErrorNotSupported = 801,
  cudaErrorUnknown = 999,
};
using cudaError = cudaError_t;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
inline constexpr cudaStream_t cudaStreamPerThread = nullptr, cudaStreamLegacy = nullptr;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};
enum cudaSharedCarveout { cudaSharedmemCarveoutMaxShared = 100 };

enum cudaDeviceAttr {
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMaxGridDimX,
  cudaDevAttrMaxGridDimY,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrMaxThreadsPerMultiProcessor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrWarpSize,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMaxGridDimZ,
  cudaDevAttrMaxBlockDimX,
  cudaDevAttrMaxBlockDimY,
  cudaDevAttrMaxBlockDimZ,
  cudaDevAttrMaxBlocksPerMultiprocessor,
  cudaDevAttrMaxRegistersPerBlock,
  cudaDevAttrMaxRegistersPerMultiprocessor,
  cudaDevAttrL2CacheSize,
};

/// An A100 or an MI250, but with few multiprocessors, so that grid-stride loops iterate on small inputs.
struct cudaDeviceProp {
  char name[256] = "crossref simulator";
  char gcnArchName[256] = "gfx90a";
  int warpSize = CROSSREF_SIM_WARP;
  int major = warpSize == 64 ? 9 : 8, minor = 0;
  int multiProcessorCount = 4;
  int maxThreadsPerBlock = 1024, maxThreadsPerMultiProcessor = 2048, maxBlocksPerMultiProcessor = 32;
  int maxThreadsDim[3] = {1024, 1024, warpSize == 64 ? 1024 : 64};
  int maxGridSize[3] = {2147483647, 65535, 65535};
  int regsPerBlock = 65536, regsPerMultiprocessor = 65536, l2CacheSize = 8 << 20;
  std::size_t sharedMemPerBlock = (warpSize == 64 ? 64 : 48) << 10;
  std::size_t sharedMemPerBlockOptin = (warpSize == 64 ? 64 : 163) << 10;
  std::size_t sharedMemPerMultiprocessor = (warpSize == 64 ? 64 : 164) << 10;
  std::size_t totalGlobalMem = std::size_t{40} << 30;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes{};
  cudaStream_t stream{};
  void* attrs{};
  unsigned numAttrs{};
  const char* file = __builtin_FILE();
  int line = __builtin_LINE();
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : "GPU error";
}
inline const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaSuccess ? "cudaSuccess" : "cudaError";
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = nullptr, cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned = 0) { return cudaSuccess; }
inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = nullptr, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t = nullptr) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return *properties = {}, cudaSuccess;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const cudaDeviceProp p;
  const int values[] = {p.maxThreadsPerBlock,
                        p.maxGridSize[0],
                        p.maxGridSize[1],
                        static_cast<int>(p.sharedMemPerBlock),
                        static_cast<int>(p.sharedMemPerBlockOptin),
                        static_cast<int>(p.sharedMemPerMultiprocessor),
                        p.maxThreadsPerMultiProcessor,
                        p.multiProcessorCount,
                        p.warpSize,
                        p.major,
                        p.minor,
                        p.maxGridSize[2],
                        p.maxThreadsDim[0],
                        p.maxThreadsDim[1],
                        p.maxThreadsDim[2],
                        p.maxBlocksPerMultiProcessor,
                        p.regsPerBlock,
                        p.regsPerMultiprocessor,
                        p.l2CacheSize};
  return *value = values[attribute], cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (static_cast<std::size_t>(value) > cudaDeviceProp{}.sharedMemPerBlockOptin) return cudaErrorInvalidValue;
  crossref::sim::abi::allow_dynamic_shared(reinterpret_cast<const void*>(kernel), value);
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads,
                                                          std::size_t shared) {
  const cudaDeviceProp p;
  *blocks = p.maxThreadsPerMultiProcessor / (threads < 64 ? 64 : threads);
  if (shared * *blocks > p.sharedMemPerMultiprocessor) *blocks = p.sharedMemPerMultiprocessor / shared;
  return cudaSuccess;
}

template <class T>
cudaError_t cudaMalloc(T** memory, std::size_t bytes) {
  return *memory = static_cast<T*>(crossref::sim::abi::allocate(bytes)), cudaSuccess;
}
template <class T>
cudaError_t cudaMallocAsync(T** memory, std::size_t bytes, cudaStream_t) {
  return cudaMalloc(memory, bytes);
}
inline cudaError_t cudaFree(void* memory) { return crossref::sim::abi::release(memory), cudaSuccess; }
inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t) { return cudaFree(memory); }

inline cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t = nullptr) {
  return std::memset(memory, value, bytes), cudaSuccess;
}
inline cudaError_t cudaMemset(void* memory, int value, std::size_t bytes) {
  return cudaMemsetAsync(memory, value, bytes);
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind,
                                   cudaStream_t = nullptr) {
  return std::memmove(to, from, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* from, std::size_t bytes, std::size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpy(reinterpret_cast<char*>(&symbol) + offset, from, bytes, kind);
}
