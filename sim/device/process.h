// The state of the virtual GPU that belongs to a process or a thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/device/control.h"
#include "sim/device/errors.h"
#include "sim/memory/allocation.h"
#include "sim/memory/architecture.h"
#include "sim/memory/fault.h"

namespace crossref::sim::device {

inline constexpr int most_devices = 2;

/// The one object of a type. It is made at its first use and never destroyed, because programs call CUDA from
/// their own static constructors and destructors.
template <class T>
T& the() {
  static T* const object = new T();
  return *object;
}

struct Process {
  int device_count{};
  Error sticky = Error::none;
  /// A card finds a kernel's failure only later, so cudaGetLastError has it once another call has returned
  /// it.
  bool sticky_is_known{};
  std::array<bool, most_devices> is_active{}, may_access_peer{};
  bool drops_launches{};   ///< CROSSREF_SIM_LAUNCHES=drop
  bool blocks_launches{};  ///< CUDA_LAUNCH_BLOCKING=1
  std::byte fresh_byte = unset_byte;
  std::uint64_t budget{}, work{};  ///< Of the call that is being checked, or 0, and what that has used.
  unsigned workers = 1;            ///< The processes that share the cores.
  TensorWatcher tensor_watcher{};
};

/// The card that both devices stand for.
const Architecture& architecture();

enum class CaptureMode : std::uint8_t { global, thread_local_only, relaxed };

struct Thread {
  int device{};
  bool has_context{};
  std::vector<void*> outer_contexts;  ///< What cuCtxPushCurrent has displaced.
  Error last_error = Error::none;
  CaptureMode capture_mode = CaptureMode::global;
  /// About the call in hand: whether it came through the driver's API, whether it takes stream 0 for the
  /// thread's own stream, and its line if it is traced.
  bool in_driver{}, per_thread_stream{};
  SourceLine line;
};

Thread& this_thread();

/// Holds the device's one lock, which a thread may take again. It gives up Python's GIL while it waits, so
/// whoever holds the lock can always get the GIL.
class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
};

/// Whether cuInit() or a function of the runtime has started the driver.
bool has_started();

/// Whether this process was forked from one that had started the driver.
bool is_bad_fork();

/// Makes every later call fail, until the device is reset.
void fail_context(Error error);

/// Throws if there is no device, or after a bad fork.
void start_driver();

/// Throws unless there is a device of that number.
int valid_device(int device);

/// The objects of one type that the program holds handles to.
template <class T>
class Handles {
 public:
  void* add(const std::shared_ptr<T>& object) { return objects_.emplace(object.get(), object).first->first; }
  [[nodiscard]] bool has(const void* handle) const { return objects_.contains(const_cast<void*>(handle)); }
  [[nodiscard]] const std::shared_ptr<T>& at(const void* handle) const {
    const auto found = objects_.find(const_cast<void*>(handle));
    require(found != objects_.end(), Error::invalid_handle);
    return found->second;
  }
  void remove(void* handle) {
    // Its destructor may call back into the API, so the table must be whole by then.
    const std::shared_ptr<T> last = at(handle);
    objects_.erase(handle);
  }

 private:
  std::unordered_map<void*, std::shared_ptr<T>> objects_;
};

template <class T>
Handles<T>& handles() {
  return the<Handles<T>>();
}

}  // namespace crossref::sim::device
