// PyTorch's current stream on a real GPU. This is the one host file that needs the vendor's headers.
#ifdef USE_ROCM
#include <ATen/hip/impl/HIPStreamMasqueradingAsCUDA.h>
#else
#include <c10/cuda/CUDAStream.h>
#endif

#include "kernels/launch.h"

namespace fused {

Stream current_stream(int device) {
  const auto index = static_cast<c10::DeviceIndex>(device);
#ifdef USE_ROCM
  return {c10::hip::getCurrentHIPStreamMasqueradingAsCUDA(index).stream()};
#else
  return {c10::cuda::getCurrentCUDAStream(index).stream()};
#endif
}

}  // namespace fused
