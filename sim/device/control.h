// What crossref's other parts ask of the virtual GPU, beyond CUDA's own API. `crossref simulate` preloads the
// device's library, so callers look it up at run time, and only plain C types cross this boundary.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace crossref::sim {

/// The elements of a tensor in device memory or in pinned host memory. The strides are in bytes.
struct StridedView {
  std::uint64_t address;
  std::size_t element_bytes;
  std::size_t rank;
  const std::int64_t *sizes, *strides;
  bool reads, writes;
  bool is_partial;  ///< Only some of the elements are used, as when a tensor is indexed.
};

enum class EventKind : std::uint8_t {
  fault,         ///< A GPU fault other than an endless loop.
  endless_loop,  ///< A kernel that can never end.
  refusal,       ///< Something that cannot be simulated.
  too_large,     ///< A launch past the budget.
  launch,        ///< A kernel's PTX ran to its end or to an assertion. The message is its name.
  assertion,     ///< What the driver would print for a failed assertion or a trap. It is no fault.
  busy,          ///< The engine starts on a launch. There is no message.
  idle,          ///< It has stopped, in whatever way.
  // A launched kernel has an instruction that gives up precision for speed. The message is the instruction, a
  // space, and its source line.
  tf32,
  half_accumulator,
  float8_accumulator,
  fast_math,
};

using EventSink = void (*)(void* context, EventKind kind, const char* message);
using TensorWatcher = void (*)(int device, std::size_t bytes, bool is_freed);

struct DeviceControl {
  /// Where the host keeps the byte at a device address. Null if no live allocation holds it.
  std::byte* (*host_address)(std::uint64_t address);
  /// The current CUDA error, which is sticky after an illegal access or a failed assertion, or 0.
  int (*sticky_error)();
  /// Queues work that the host does in place of a kernel, as for ATen's ops, and checks its order against
  /// other streams. `work` runs at once, or at each replay if the stream is being captured. `release` may be
  /// null, and is called when `work` will not be called again. Neither may throw. Returns a CUDA error, or 0.
  int (*enqueue)(void* stream, const char* name, const StridedView* views, std::size_t view_count,
                 void (*work)(void* context), void (*release)(void* context), void* context);
  /// Fails the context as a device-side assertion does.
  void (*fail_assertion)(const char* message);
  /// Records that something cannot be simulated, at the caller's line, which makes the exit status 2.
  void (*refuse)(const char* what);

  /// While a sink is set, events go to it and are neither printed nor counted in the exit status.
  void (*set_sink)(EventSink sink, void* context);
  /// Names an allocation in messages.
  void (*name_allocation)(std::uint64_t address, const char* name);
  /// The byte that fresh allocations hold, and the most instructions for all further launches, or 0 for the
  /// usual limit on each.
  void (*set_fresh_byte)(std::uint8_t value);
  void (*set_budget)(std::uint64_t instructions);
  /// So many processes, with this one, may run launches at the same time.
  void (*share_cores)(unsigned workers);
  /// Has `watcher` called whenever PyTorch allocates or frees a tensor's memory.
  void (*watch_tensors)(TensorWatcher watcher);
  /// Clears the sticky error, and this thread's last error. Memory and streams stay as they are.
  void (*recover)();
};

/// Null unless this process runs on the virtual GPU.
inline const DeviceControl* virtual_gpu() {
  return static_cast<const DeviceControl*>(dlsym(RTLD_DEFAULT, "crossref_device_control"));
}

}  // namespace crossref::sim
