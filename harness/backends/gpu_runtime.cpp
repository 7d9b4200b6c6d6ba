#include "harness/backends/gpu_runtime.h"

#include <dlfcn.h>

#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <stdexcept>

#include "base/text.h"

namespace crossref::harness {
namespace {

// The two runtimes share these numbers.
constexpr int error_not_supported = 801;
constexpr int error_assert = 710;
constexpr int error_launch_failure = 719;
constexpr int capture_mode_global = 0;

/// A search that starts at LibTorch's library for the GPU also covers the runtime that it is linked to.
void* find_beside_torch(Vendor vendor, const std::string& name) {
  void* library =
      dlopen(vendor == Vendor::amd ? "libtorch_hip.so" : "libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  return library == nullptr ? nullptr : dlsym(library, name.c_str());
}

}  // namespace

GpuRuntime::GpuRuntime(Vendor vendor)
    : GpuRuntime(vendor, [vendor](const std::string& name) { return find_beside_torch(vendor, name); }) {}

void* GpuRuntime::function(const std::string& name) const {
  return find_((vendor_ == Vendor::amd ? "hip" : "cuda") + name);
}

template <class... Arguments>
int GpuRuntime::call(const std::string& name, Arguments... arguments) const {
  void* found = function(name);
  return found == nullptr ? error_not_supported
                          : reinterpret_cast<int (*)(Arguments...)>(found)(arguments...);
}

std::string GpuRuntime::error_text(int error) const {
  void* found = function("GetErrorString");
  return found == nullptr ? text("error {}", error) : reinterpret_cast<const char* (*)(int)>(found)(error);
}

void GpuRuntime::require(int error) const {
  if (error == 0) return;
  take_last_error();
  throw std::runtime_error(error_text(error));
}

void* GpuRuntime::current_stream(int device) const {
  // It belongs to LibTorch's stable C interface, and has this name on ROCm too.
  const auto get = reinterpret_cast<int (*)(int, void**)>(find_("aoti_torch_get_current_cuda_stream"));
  void* stream = nullptr;
  if (get == nullptr || get(device, &stream) != 0) throw std::runtime_error("LibTorch has no current stream");
  return stream;
}

std::map<std::string, std::string> GpuRuntime::describe(int device) const {
  std::map<std::string, std::string> fields;
  if (int version = 0; call("RuntimeGetVersion", &version) == 0) {
    if (vendor_ == Vendor::amd) {
      fields["rocm"] = text("{}.{}", version / 10'000'000, version / 100'000 % 100);
    } else {
      fields["cuda"] = text("{}.{}", version / 1000, version % 1000 / 10);
    }
  }
  // The layout of the properties changes with each release, but they always start with a name of 256 bytes.
  constexpr std::size_t name_bytes = 256;
  alignas(std::max_align_t) std::array<char, 8192> properties{};
  for (const char* suffix : {"R0600", "_v2", ""}) {
    if (call(text("GetDeviceProperties{}", suffix), properties.data(), device) != 0) continue;
    fields["gpu"] = properties.data();
    break;
  }
  if (vendor_ == Vendor::amd) {
    // Such as "gfx90a:sramecc+:xnack-". The 16 bytes after the name may be an identifier of any content.
    const std::string_view all(properties.data(), properties.size());
    if (const std::size_t start = all.find("gfx", name_bytes + 16); start != std::string_view::npos)
      fields["gpu_arch"] = all.substr(start, all.find_first_of(std::string_view(":\0", 2), start) - start);
    return fields;
  }
  constexpr int capability_major = 75;
  constexpr int capability_minor = 76;
  int major = 0;
  int minor = 0;
  if (call("DeviceGetAttribute", &major, capability_major, device) == 0 &&
      call("DeviceGetAttribute", &minor, capability_minor, device) == 0)
    fields["gpu_arch"] = text("sm_{}{}", major, minor);
  return fields;
}

bool GpuRuntime::is_assertion(int error) const {
  // On ROCm an assertion is a trap, which HIP reports as a launch failure.
  return error == error_assert || (vendor_ == Vendor::amd && error == error_launch_failure);
}

std::string GpuRuntime::take_last_error() const {
  // HIP also records that a stream or an event was not ready when it was asked.
  constexpr int error_not_ready = 600;
  const int error = call("GetLastError");
  return error == 0 || error == error_not_ready ? "" : error_text(error);
}

void GpuRuntime::fill(int device, void* data, std::size_t size, std::byte value) const {
  void* stream = current_stream(device);
  if (int status = 0; size == 0 || call("StreamIsCapturing", stream, &status) != 0 || status != 0) return;
  if (call("MemsetAsync", data, static_cast<int>(value), size, stream) == 0)
    call("StreamSynchronize", stream);
}

void GpuRuntime::delay(int device, const std::function<void()>& queue) const {
  // The stream waits in a host function until the promise is destroyed.
  const auto wait = +[](void* future) {
    constexpr std::chrono::milliseconds longest{30};
    std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(future))->wait_for(longest);
  };
  std::promise<void> gate;
  void* stream = current_stream(device);
  auto* future = new std::future<void>(gate.get_future());
  const int error = call("LaunchHostFunc", stream, wait, static_cast<void*>(future));
  if (error != 0) delete future;
  require(error);
  queue();
  call("StreamSynchronize", static_cast<void*>(nullptr));
}

std::function<void()> GpuRuntime::capture(int device, const std::function<void()>& queue) const {
  void* stream = current_stream(device);
  require(call("StreamBeginCapture", stream, capture_mode_global));
  std::exception_ptr error;
  try {
    queue();
  } catch (...) {
    error = std::current_exception();
  }
  void* graph = nullptr;
  void* executable = nullptr;
  int status = call("StreamEndCapture", stream, &graph);
  if (status == 0 && !error) status = call("GraphInstantiateWithFlags", &executable, graph, 0ULL);
  // Some releases of HIP need the graph for as long as the executable.
  const std::shared_ptr<void> owner(executable, [this, graph](void* own) {
    if (own != nullptr) call("GraphExecDestroy", own);
    if (graph != nullptr) call("GraphDestroy", graph);
  });
  if (error) {
    take_last_error();
    std::rethrow_exception(error);
  }
  require(status);
  return [this, owner, stream] { require(call("GraphLaunch", owner.get(), stream)); };
}

}  // namespace crossref::harness
