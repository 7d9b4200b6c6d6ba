#include "harness/torch/virtual/runtime.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>

namespace crossref::harness::virtual_aten {
namespace {

template <typename Function>
Function* find_function(void* library, const char* name) {
  void* address = dlsym(library, name);
  TORCH_CHECK(address != nullptr, "crossref: this process has no ", name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace

const sim::DeviceControl& control() {
  static const sim::DeviceControl* const found = sim::virtual_gpu();
  return *found;
}

void* current_stream(c10::Device device) {
  // This is part of LibTorch's stable C interface.
  static auto* const get = find_function<std::int32_t(std::int32_t, void**)>(
      dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD), "aoti_torch_get_current_cuda_stream");
  void* stream = nullptr;
  TORCH_CHECK(get(device.index(), &stream) == 0, "crossref: ", device, " has no current stream");
  return stream;
}

bool is_capturing(void* stream) {
  static auto* const ask = find_function<int(void*, int*)>(RTLD_DEFAULT, "cudaStreamIsCapturing");
  int capture_status = 0;
  check_cuda(ask(stream, &capture_status));
  return capture_status != 0;
}

int compute_capability() {
  static auto* const ask = find_function<int(int*, int*, int)>(RTLD_DEFAULT, "cuDeviceComputeCapability");
  int major = 0, minor = 0;
  check_cuda(ask(&major, &minor, 0));
  return 10 * major + minor;
}

void check_cuda(int status) {
  if (status == 0) return;
  static auto* const describe = find_function<const char*(int)>(RTLD_DEFAULT, "cudaGetErrorString");
  static auto* const take_last_error = find_function<int()>(RTLD_DEFAULT, "cudaGetLastError");
  take_last_error();
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, status,
                              std::string("CUDA error: ") + describe(status));
}

void refuse(const std::string& what) {
  control().refuse(what.c_str());
  TORCH_CHECK(false, "crossref cannot simulate ", what);
}

}  // namespace crossref::harness::virtual_aten
