#include "sim/device/process.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

#include "sim/device/architecture_choice.h"
#include "sim/device/python.h"
#include "sim/device/supervisor.h"

namespace crossref::sim::device {
namespace {

std::atomic<bool> is_started = false, was_forked = false;

std::recursive_mutex& device_mutex() {
  static std::recursive_mutex* const mutex = [] {
    pthread_atfork(nullptr, nullptr, [] {
      new (&the<std::recursive_mutex>()) std::recursive_mutex;
      was_forked = is_started.load();
    });
    return &the<std::recursive_mutex>();
  }();
  return *mutex;
}

bool is_set_to(const char* variable, std::string_view value) {
  const char* found = std::getenv(variable);
  return found != nullptr && found == value;
}

/// As on a real machine, the list ends at the first entry that names no device. The devices are alike, so
/// only their number matters.
int count_visible_devices() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return most_devices;
  std::set<long> seen;
  for (char* end = nullptr;; list = end + 1) {
    const long number = std::strtol(list, &end, 10);
    if (end == list || number < 0 || number >= most_devices || !seen.insert(number).second) break;
    if (*end != ',') break;
  }
  return static_cast<int>(seen.size());
}

/// It is read early, since programs replace their environment.
const std::string& architecture_name() {
  static const auto* const name = new std::string(
      std::getenv(architecture_variable) != nullptr ? std::getenv(architecture_variable) : "");
  return *name;
}

[[gnu::constructor]] void remember_architecture() { architecture_name(); }

}  // namespace

const Architecture& architecture() {
  static const Architecture* const named = architecture_named(architecture_name());
  return named != nullptr ? *named : architectures[0];
}

Thread& this_thread() {
  // It outlives the thread's destructors, which may call CUDA.
  thread_local Thread* const thread = new Thread();
  return *thread;
}

Lock::Lock() {
  if (device_mutex().try_lock()) return;
  const WithoutGil waiting;
  device_mutex().lock();
}

Lock::~Lock() { device_mutex().unlock(); }

bool has_started() { return is_started; }

bool is_bad_fork() { return was_forked; }

void fail_context(Error error) {
  if (the<Process>().sticky == Error::none) the<Process>().sticky = error;
}

void start_driver() {
  Process& process = the<Process>();
  if (!is_started.exchange(true)) {
    process.device_count = count_visible_devices();
    if (architecture_named(architecture_name()) == nullptr) {
      const std::string why =
          "crossref: cannot simulate " + (architecture_variable + ("=" + architecture_name()));
      tell_supervisor(supervisor_pipe(), refusal_mark, why, why);
      process.device_count = 0;
    }
    process.drops_launches = is_set_to("CROSSREF_SIM_LAUNCHES", "drop");
    process.blocks_launches = is_set_to("CUDA_LAUNCH_BLOCKING", "1");
  }
  require(!was_forked, Error::not_initialized);
  require(process.device_count > 0, Error::no_device);
}

int valid_device(int device) {
  require(device >= 0 && device < the<Process>().device_count, Error::invalid_device);
  return device;
}

}  // namespace crossref::sim::device
