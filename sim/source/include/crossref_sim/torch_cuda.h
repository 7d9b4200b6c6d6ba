// Stands in for LibTorch's CUDA headers: guards, streams, device properties and error checks.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>
#include <c10/util/Exception.h>
#include <crossref_sim/host_api.h>

#include <optional>

#define C10_CUDA_CHECK(call)                                            \
  do {                                                                  \
    const cudaError_t crossref_error = (call);                          \
    TORCH_CHECK(crossref_error == cudaSuccess, "CUDA error in " #call); \
  } while (0)
#define C10_CUDA_CHECK_WARN(call) (void)(call)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define C10_HIP_CHECK C10_CUDA_CHECK
#define C10_HIP_KERNEL_LAUNCH_CHECK C10_CUDA_KERNEL_LAUNCH_CHECK
#define AT_CUDA_CHECK C10_CUDA_CHECK

namespace c10::cuda {
// This namespace avoids clashes with the symbols of a CUDA build of LibTorch in the same process.
inline namespace simulated {

struct CUDAStream {
  operator cudaStream_t() const { return nullptr; }
  cudaStream_t stream() const { return nullptr; }
  Device device() const { return kCPU; }
  DeviceIndex device_index() const { return 0; }
  StreamId id() const { return 0; }
  bool query() const { return true; }
  void synchronize() const {}
  bool operator==(const CUDAStream&) const = default;
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {}; }
inline void setCurrentCUDAStream(CUDAStream) {}
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() {}

struct CUDAGuard {
  explicit CUDAGuard(Device) {}
  explicit CUDAGuard(DeviceIndex) {}
  void set_device(Device) {}
  void set_index(DeviceIndex) {}
};

struct OptionalCUDAGuard {
  OptionalCUDAGuard() {}
  explicit OptionalCUDAGuard(std::optional<Device>) {}
  explicit OptionalCUDAGuard(std::optional<DeviceIndex>) {}
  void set_device(Device) {}
  void set_index(DeviceIndex) {}
};

struct CUDAStreamGuard {
  explicit CUDAStreamGuard(CUDAStream) {}
};

}  // namespace simulated
}  // namespace c10::cuda

namespace c10::hip {
using HIPStream = cuda::CUDAStream;
using HIPStreamMasqueradingAsCUDA = cuda::CUDAStream;
using HIPGuard = cuda::CUDAGuard;
using HIPGuardMasqueradingAsCUDA = cuda::CUDAGuard;
using OptionalHIPGuard = cuda::OptionalCUDAGuard;
using OptionalHIPGuardMasqueradingAsCUDA = cuda::OptionalCUDAGuard;
inline HIPStream getCurrentHIPStream(DeviceIndex = -1) { return {}; }
inline HIPStream getCurrentHIPStreamMasqueradingAsCUDA(DeviceIndex = -1) { return {}; }
}  // namespace c10::hip

namespace at::hip {
using namespace c10::hip;
}

namespace at::cuda {
using namespace c10::cuda;

inline namespace simulated_device {

inline cudaDeviceProp* getDeviceProperties(c10::DeviceIndex) {
  static cudaDeviceProp properties;
  return &properties;
}
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }
inline bool is_available() { return true; }
inline std::int64_t getNumGPUs() { return 1; }

}  // namespace simulated_device

// LibTorch's ROCm headers declare this one themselves.
inline int warp_size() { return CROSSREF_SIM_WARP; }

}  // namespace at::cuda
