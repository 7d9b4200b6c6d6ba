// PyTorch's current stream on a GPU, by LibTorch's stable C interface, which needs no header of the vendor's.
#include <stdexcept>

#include "kernels/launch.h"

// ROCm builds keep this name.
extern "C" std::int32_t aoti_torch_get_current_cuda_stream(std::int32_t device, void** stream);

namespace fused {

Stream current_stream(int device) {
  Stream stream{};
  if (aoti_torch_get_current_cuda_stream(device, &stream.handle) != 0)
    throw std::runtime_error("LibTorch has no current stream on the device");
  return stream;
}

}  // namespace fused
