// Devices, their contexts, errors, and the driver's entry points by name. Each device has one context, which
// is also what cuCtxCreate gives.
#include <dlfcn.h>

#include <string_view>
#include <utility>

#include "sim/device/api/exports.h"
#include "sim/device/aten_kernels.h"
#include "sim/device/host_lines.h"
#include "sim/device/report.h"
#include "sim/device/streams.h"

namespace crossref::sim::device {
namespace {

constexpr int cuda_version = 13000;

struct DeviceSettings {
  /// Stack, printf buffer, heap, nesting depth, pending launches, L2 granularity and persisting L2.
  std::array<std::size_t, 7> limits = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};
  unsigned flags{};
};

DeviceSettings& settings() { return the<std::array<DeviceSettings, most_devices>>()[this_thread().device]; }

std::size_t& limit_of(unsigned limit) {
  require(limit < settings().limits.size());
  return settings().limits[limit];
}

int device_of_context(const void* context) {
  for (int device = 0; device < the<Process>().device_count; ++device) {
    if (context == context_of(device)) return device;
  }
  throw Failure{Error::invalid_context};
}

void* current_context() { return this_thread().has_context ? context_of(this_thread().device) : nullptr; }

void make_current(void* context) {
  if (context != nullptr) the<Process>().is_active[this_thread().device = device_of_context(context)] = true;
  this_thread().has_context = context != nullptr;
}

void push_context(void* context) {
  void* before = current_context();
  make_current(context);
  this_thread().outer_contexts.push_back(before);
}

void* pop_context() {
  void* popped = current_context();
  std::vector<void*>& outer = this_thread().outer_contexts;
  make_current(outer.empty() ? nullptr : outer.back());
  if (!outer.empty()) outer.pop_back();
  return popped;
}

void reset_device(int device) {
  synchronize_device(device);
  release_all(device);
  Process& process = the<Process>();
  process.sticky = this_thread().last_error = Error::none;
  process.sticky_is_known = process.is_active[device] = process.may_access_peer[device] = false;
}

void set_peer_access(int peer, bool is_allowed) {
  require(valid_device(peer) != this_thread().device, Error::invalid_device);
  bool& present = the<Process>().may_access_peer[this_thread().device];
  require(present != is_allowed, is_allowed ? Error::peer_already_enabled : Error::peer_not_enabled);
  present = is_allowed;
}

/// The release of CUDA from which a name means a later version, where the versions' arguments differ.
constexpr std::pair<std::string_view, int> first_releases[] = {
    {"cuCtxCreate_v4", 12050},      {"cuCtxCreate_v3", 11040},      {"cuCtxGetDevice_v2", 13000},
    {"cuCtxSynchronize_v2", 13000}, {"cuGetProcAddress_v2", 12000}, {"cuStreamGetCaptureInfo_v3", 12030}};

void* entry_point(const char* name, int release, std::uint64_t flags) {
  constexpr std::uint64_t per_thread_flag = 2;
  static void* const device = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!std::string_view(name).starts_with("cu")) return nullptr;
  const bool is_per_thread = flags == per_thread_flag || (flags == 0 && this_thread().per_thread_stream);
  for (const char* version : {"_v4", "_v3", "_v2", ""}) {
    const std::string symbol = name + std::string(version);
    const auto is_too_new = [&](const auto& first) {
      return first.first == symbol && release < first.second;
    };
    if (std::ranges::any_of(first_releases, is_too_new)) continue;
    for (const char* variant : {is_per_thread ? "_ptsz" : "", is_per_thread ? "_ptds" : "", ""}) {
      if (void* function = dlsym(device, (symbol + variant).c_str())) return function;
    }
  }
  return nullptr;
}

int driver_error_text(int code, const char** text, const char* ErrorText::* member) {
  if (text == nullptr) return static_cast<int>(Error::invalid_value);
  const ErrorText* found = find_error(code);
  *text = found != nullptr ? found->*member : nullptr;
  return static_cast<int>(*text != nullptr ? Error::none : Error::invalid_value);
}

int start_only() {
  return query([] {});
}

/// Programs call it to learn whether the driver has started, so it must not start it.
int count_if_started(int* count) {
  if (!has_started()) return static_cast<int>(Error::not_initialized);
  return query([=] { out(count) = the<Process>().device_count; });
}

int get_device_handle(int* handle, int device) {
  return query([=] { out(handle) = valid_device(device); });
}

int retain_context(void** context, int device) {
  return query([=] {
    out(context) = context_of(valid_device(device));
    the<Process>().is_active[device] = true;
  });
}

int context_state(int device, unsigned* flags, int* is_active) {
  return query([=] {
    out(is_active) = the<Process>().is_active[valid_device(device)] ? 1 : 0;
    out(flags) = 0;
  });
}

int reset_context(int device) {
  return traced_query([=] { reset_device(valid_device(device)); });
}

int create_context(void** context, unsigned, int device) {
  return query([=] { push_context(out(context) = context_of(valid_device(device))); });
}
int create_context_v3(void** context, void*, int, unsigned flags, int device) {
  return create_context(context, flags, device);
}
int create_context_v4(void** context, void*, unsigned flags, int device) {
  return create_context(context, flags, device);
}

int destroy_context(void* context) {
  return query([=] {
    synchronize_device(device_of_context(context));
    if (context == current_context()) pop_context();
  });
}

int get_context(void** context) {
  return query([=] { out(context) = current_context(); });
}

int set_context(void* context) {
  return query([=] { make_current(context); });
}

int enter_context(void* context) {
  return query([=] { push_context(context); });
}

int leave_context(void** popped) {
  return query([=] {
    require(this_thread().has_context, Error::invalid_context);
    void* context = pop_context();
    if (popped != nullptr) *popped = context;
  });
}

int context_device(int* device, void* context) {
  return query([=] { out(device) = device_of_context(context != nullptr ? context : current_context()); });
}
int current_context_device(int* device) { return context_device(device, nullptr); }

int synchronize_context(void* context) {
  return answer(
      [=] { synchronize_device(device_of_context(context != nullptr ? context : current_context())); });
}

int context_version(void*, unsigned* version) {
  return query([=] { out(version) = 3020; });
}

int enable_peer_context(void* peer) {
  return answer([=] { set_peer_access(device_of_context(peer), true); });
}

}  // namespace

int refuse_call(const char* name) {
  return traced_query([=] {
    refuse(name);
    throw Failure{Error::not_supported};
  });
}

CROSSREF_EXPORT const char* cudaGetErrorString(int code) {
  return find_error(code) != nullptr ? find_error(code)->description : "unrecognized error code";
}

CROSSREF_EXPORT const char* cudaGetErrorName(int code) {
  return find_error(code) != nullptr ? find_error(code)->runtime_name : "unrecognized error code";
}

CROSSREF_EXPORT int cuGetErrorString(int code, const char** text) {
  return driver_error_text(code, text, &ErrorText::description);
}

CROSSREF_EXPORT int cuGetErrorName(int code, const char** text) {
  return driver_error_text(code, text, &ErrorText::driver_name);
}

CROSSREF_EXPORT int cudaPeekAtLastError() {
  const Lock lock;
  return static_cast<int>(the<Process>().sticky_is_known ? the<Process>().sticky : this_thread().last_error);
}

CROSSREF_EXPORT int cudaGetLastError() {
  const int error = cudaPeekAtLastError();
  this_thread().last_error = Error::none;
  return error;
}

CROSSREF_EXPORT int cudaDriverGetVersion(int* version) {
  if (version == nullptr) return static_cast<int>(Error::invalid_value);
  *version = cuda_version;
  return 0;
}

CROSSREF_EXPORT int cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

CROSSREF_EXPORT int cudaGetDeviceCount(int* count) {
  if (count != nullptr) *count = 0;
  const int error = query([=] { out(count) = the<Process>().device_count; });
  // PyTorch asks this before it does anything else on a device.
  if (error == 0) replace_aten_kernels();
  return error;
}

CROSSREF_EXPORT int cudaGetDevice(int* device) {
  return query([=] { out(device) = this_thread().device; });
}

CROSSREF_EXPORT int cudaSetDevice(int device) {
  return query([=] { make_current(context_of(valid_device(device))); });
}

CROSSREF_EXPORT int cudaInitDevice(int device) {
  return query([=] { the<Process>().is_active[valid_device(device)] = true; });
}

CROSSREF_EXPORT int cudaChooseDevice(int* device) {
  return query([=] { out(device) = 0; });
}

CROSSREF_EXPORT int cudaDeviceSynchronize() {
  return answer([] { synchronize_device(this_thread().device); });
}

CROSSREF_EXPORT int cudaDeviceReset() {
  return traced_query([] { reset_device(this_thread().device); });
}

CROSSREF_EXPORT int cudaSetDeviceFlags(unsigned flags) {
  return query([=] { settings().flags = flags; });
}

CROSSREF_EXPORT int cudaGetDeviceFlags(unsigned* flags) {
  return query([=] { out(flags) = settings().flags; });
}

CROSSREF_EXPORT int cudaDeviceSetLimit(unsigned limit, std::size_t value) {
  return answer([=] { limit_of(limit) = value; });
}

CROSSREF_EXPORT int cudaDeviceGetLimit(std::size_t* value, unsigned limit) {
  return answer([=] { out(value) = limit_of(limit); });
}

CROSSREF_EXPORT int cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return query([=] { out(can) = valid_device(device) != valid_device(peer) ? 1 : 0; });
}

CROSSREF_EXPORT int cudaDeviceGetP2PAttribute(int* value, int attribute, int device, int peer) {
  constexpr int access = 2, atomics = 3;
  return query([=] {
    require(valid_device(device) != valid_device(peer), Error::invalid_device);
    out(value) = attribute == access || attribute == atomics ? 1 : 0;
  });
}

CROSSREF_EXPORT int cudaDeviceEnablePeerAccess(int peer) {
  return answer([=] { set_peer_access(peer, true); });
}

CROSSREF_EXPORT int cudaDeviceDisablePeerAccess(int peer) {
  return answer([=] { set_peer_access(peer, false); });
}

CROSSREF_EXPORT int cudaDeviceGetCacheConfig(int* preference) {
  return answer([=] { out(preference) = 0; });
}

CROSSREF_EXPORT int cudaDeviceSetCacheConfig() { return accept_call(); }
CROSSREF_EXPORT int cudaDeviceSetSharedMemConfig() { return accept_call(); }
CROSSREF_EXPORT int cudaCtxResetPersistingL2Cache() { return accept_call(); }
CROSSREF_EXPORT int cudaProfilerStart() { return accept_call(); }
CROSSREF_EXPORT int cudaProfilerStop() { return accept_call(); }

CROSSREF_EXPORT int cuGetProcAddress_v2(const char* name, void** function, int release, std::uint64_t flags,
                                        int* status) {
  if (name == nullptr || function == nullptr) return static_cast<int>(Error::invalid_value);
  *function = entry_point(name, release, flags);
  if (status != nullptr) *status = *function != nullptr ? 0 : 1;
  return 0;
}

CROSSREF_EXPORT int cuGetProcAddress(const char* name, void** function, int release, std::uint64_t flags) {
  const int error = cuGetProcAddress_v2(name, function, release, flags, nullptr);
  return error == 0 && *function == nullptr ? static_cast<int>(Error::not_found) : error;
}

CROSSREF_EXPORT int cudaGetDriverEntryPointByVersion(const char* name, void** function, int release,
                                                     std::uint64_t flags, int* status) {
  return cuGetProcAddress_v2(name, function, release, flags, status);
}

/// Only CUDA 12 and earlier have it.
CROSSREF_EXPORT int cudaGetDriverEntryPoint(const char* name, void** function, std::uint64_t flags,
                                            int* status) {
  return cuGetProcAddress_v2(name, function, 12080, flags, status);
}

/// NVIDIA's libraries, and every static copy of the runtime, begin by asking for the driver's private tables.
CROSSREF_EXPORT int cuGetExportTable(const void** table) {
  if (table != nullptr) *table = nullptr;
  const ForeignCall call = foreign_call();
  // The compilers only look for the driver's cache, and do without it.
  if (call.file.starts_with("libnvrtc") || call.file.starts_with("libnvJitLink"))
    return static_cast<int>(Error::not_supported);
  const std::string what = call.function.empty() ? call.file : call.function + " of " + call.file;
  if (call.file.starts_with("libcu") || call.file.starts_with("libn")) {
    refuse(what, "NVIDIA's libraries need the real driver.");
  } else {
    refuse(what + ", which has its own copy of CUDA's runtime", "Link it with `nvcc -cudart shared`.");
  }
  return static_cast<int>(Error::not_supported);
}

/// The device keeps no log, so the callback is never called.
CROSSREF_EXPORT int cuLogsRegisterCallback(void*, void*, void** handle) {
  if (handle != nullptr) *handle = nullptr;
  return 0;
}

CROSSREF_EXPORT int cuLogsUnregisterCallback() { return 0; }

CROSSREF_PER_THREAD(cudaGetDriverEntryPoint)
CROSSREF_PER_THREAD(cudaGetDriverEntryPointByVersion)
CROSSREF_DRIVER(cuInit, start_only)
CROSSREF_DRIVER(cuDriverGetVersion, cudaDriverGetVersion)
CROSSREF_DRIVER(cuDeviceGet, get_device_handle)
CROSSREF_DRIVER(cuDeviceGetCount, count_if_started)
CROSSREF_DRIVER(cuDeviceCanAccessPeer, cudaDeviceCanAccessPeer)
CROSSREF_DRIVER(cuDevicePrimaryCtxRetain, retain_context)
CROSSREF_DRIVER(cuDevicePrimaryCtxRelease, start_only)
CROSSREF_DRIVER(cuDevicePrimaryCtxRelease_v2, start_only)
CROSSREF_DRIVER(cuDevicePrimaryCtxSetFlags_v2, start_only)
CROSSREF_DRIVER(cuDevicePrimaryCtxGetState, context_state)
CROSSREF_DRIVER(cuDevicePrimaryCtxReset_v2, reset_context)
CROSSREF_DRIVER(cuCtxCreate_v2, create_context)
CROSSREF_DRIVER(cuCtxCreate_v3, create_context_v3)
CROSSREF_DRIVER(cuCtxCreate_v4, create_context_v4)
CROSSREF_DRIVER(cuCtxDestroy_v2, destroy_context)
CROSSREF_DRIVER(cuCtxGetCurrent, get_context)
CROSSREF_DRIVER(cuCtxSetCurrent, set_context)
CROSSREF_DRIVER(cuCtxPushCurrent_v2, enter_context)
CROSSREF_DRIVER(cuCtxPopCurrent_v2, leave_context)
CROSSREF_DRIVER(cuCtxGetDevice, current_context_device)
CROSSREF_DRIVER(cuCtxGetDevice_v2, context_device)
CROSSREF_DRIVER(cuCtxGetApiVersion, context_version)
CROSSREF_DRIVER(cuCtxGetFlags, cudaGetDeviceFlags)
CROSSREF_DRIVER(cuCtxSynchronize, cudaDeviceSynchronize)
CROSSREF_DRIVER(cuCtxSynchronize_v2, synchronize_context)
CROSSREF_DRIVER(cuCtxGetLimit, cudaDeviceGetLimit)
CROSSREF_DRIVER(cuCtxSetLimit, cudaDeviceSetLimit)
CROSSREF_DRIVER(cuCtxSetCacheConfig, accept_call)
CROSSREF_DRIVER(cuCtxEnablePeerAccess, enable_peer_context)
CROSSREF_DRIVER(cuProfilerStart, accept_call)
CROSSREF_DRIVER(cuProfilerStop, accept_call)

}  // namespace crossref::sim::device
