#include "harness/run/driver_state.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "harness/backends/installation.h"
#include "sim/device/control.h"

namespace crossref::harness {
namespace {

/// Each function of CUDA's driver fails until cuInit() has been called.
bool has_started_cuda() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return false;
  const auto count_devices = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  const bool has_started = count_devices != nullptr && count_devices(&count) == 0;
  dlclose(driver);
  return has_started;
}

/// Any function of HIP's would start its runtime, which then keeps the kernel driver's file open.
bool has_started_rocm() {
  std::error_code unknown;
  return std::filesystem::exists("/dev/kfd", unknown) &&
         std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/fd", unknown),
                             [&](const std::filesystem::path& descriptor) {
                               return std::filesystem::read_symlink(descriptor, unknown) == "/dev/kfd";
                             });
}

}  // namespace

bool has_started_driver() { return has_started_cuda() || has_started_rocm(); }

std::string simulated_architecture() {
  return sim::virtual_gpu() != nullptr ? chosen_architecture().name : "";
}

Variables variables_for_simulation(const std::string& arch) {
  const sim::Architecture& wanted = chosen_architecture(arch);
  if (simulated_architecture() == wanted.name) return {};
  const Variables variables = virtual_gpu_environment(describe_installation().prefix, wanted);
  // If the device failed to load although they are set, starting again would never end.
  const bool are_set = std::ranges::all_of(variables, [](const auto& variable) {
    const char* value = std::getenv(variable.first.c_str());
    return value != nullptr && variable.second == value;
  });
  return are_set ? Variables() : variables;
}

}  // namespace crossref::harness
