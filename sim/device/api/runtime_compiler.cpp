// A program that asks NVRTC for machine code gets the PTX, which the device can load.
#include <dlfcn.h>

#include "sim/device/api/exports.h"
#include "sim/device/host_lines.h"

namespace crossref::sim::device {
namespace {

/// PyTorch keeps its machine code in a cache that runs on real GPUs share, so it gets what it asks for.
int ask_nvrtc(const void* caller, const char* asked, const char* instead, void* program, void* result) {
  constexpr int internal_error = 11;
  const char* name = file_of_code(caller) == "libtorch_cuda.so" ? asked : instead;
  for (const char* release : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    void* library = dlopen(release, RTLD_LAZY | RTLD_NOLOAD);
    if (void* function = library != nullptr ? dlsym(library, name) : nullptr)
      return reinterpret_cast<int (*)(void*, void*)>(function)(program, result);
  }
  return internal_error;
}

}  // namespace

CROSSREF_EXPORT int nvrtcGetCUBINSize(void* program, std::size_t* size) {
  return ask_nvrtc(__builtin_return_address(0), "nvrtcGetCUBINSize", "nvrtcGetPTXSize", program, size);
}

CROSSREF_EXPORT int nvrtcGetCUBIN(void* program, char* image) {
  return ask_nvrtc(__builtin_return_address(0), "nvrtcGetCUBIN", "nvrtcGetPTX", program, image);
}

}  // namespace crossref::sim::device
