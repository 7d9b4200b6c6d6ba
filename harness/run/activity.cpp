#include "harness/run/activity.h"

#include <sys/mman.h>

#include <algorithm>
#include <system_error>

#include "base/text.h"
#include "harness/run/memory_use.h"

namespace crossref::harness {
namespace {

std::string_view during(Phase phase) {
  switch (phase) {
    case Phase::kernel:
      return "in the kernel";
    case Phase::meta:
      return "in the meta kernel";
    case Phase::backward:
      return "in the backward pass";
    case Phase::reference:
      return "after the kernel returned, in the reference or a check. Either the kernel corrupted memory, or "
             "the reference has a fault";
    case Phase::idle:
    case Phase::samples:
      return "between two cases. An earlier case may have corrupted memory";
    default:
      return "before the kernel ran. An earlier case may have corrupted memory";
  }
}

}  // namespace

void Activity::enter(Phase next) {
  since = std::chrono::steady_clock::now();
  phase = next;
}

void Activity::begin_compiling() {
  if (compilers == 0) compiling_since = std::chrono::steady_clock::now();
  ++compilers;
}

void Activity::end_compiling() {
  if (compilers == 1) {
    const auto now = std::chrono::steady_clock::now();
    since = std::min(since.load() + (now - compiling_since.load()), now);
  }
  if (compilers > 0) --compilers;
}

void Activity::set_loading(std::string_view error) {
  loading[error.copy(loading.data(), loading.size() - 1)] = 0;
}

Death Activity::crash(const std::string& end) const {
  if (phase == Phase::validation) return {.message = text("the worker {} in the spec's reference", end)};
  return {Check::crash, text("the worker {} {}", end, during(phase)), phase};
}

std::optional<Death> Activity::overdue(int process, double timeout) const {
  const Phase now = phase;
  const bool is_compiling = compilers > 0;
  const auto start = (is_compiling ? compiling_since : since).load();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  // The timeout is for kernels. The reference may be far slower, and a short timeout must not stop it.
  const bool in_kernel = now == Phase::kernel || now == Phase::meta || now == Phase::backward;
  const double limit = in_kernel ? timeout : std::max(120.0, 10 * timeout);
  if (now == Phase::idle) return std::nullopt;
  if (const int64_t taken = resident_bytes(process) - bytes_at_start; is_too_much(taken)) {
    if (in_kernel) return Death{Check::crash, text("the worker used up its memory {}", during(now))};
    return Death{.message = "the inputs and the reference used up the worker's memory"};
  }
  if (is_compiling) {
    const double most = std::max(600.0, 10 * timeout);
    if (seconds <= most) return std::nullopt;
    return Death{.message = text("compiling the kernel took more than {:g} s", most)};
  }
  if (seconds <= limit) return std::nullopt;
  if (in_kernel)
    return Death{Check::timeout, text("no result after {:g} s (--timeout) {}", limit, during(now))};
  return Death{.message = text("the inputs and the reference took more than {:g} s", limit)};
}

Activity*& watched_activity() {
  static Activity* activity = nullptr;
  return activity;
}

std::shared_ptr<Activity> shared_activity() {
  void* memory = mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {new (memory) Activity, [](Activity* activity) { munmap(activity, sizeof(Activity)); }};
}

}  // namespace crossref::harness
