#include "harness/run/activity.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/memory_use.h"
#include "base/text.h"
#include "harness/torch/environment.h"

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

Death Activity::crash(const std::string& end) const {
  if (phase == Phase::validation) return {.message = text("the worker {} in the spec's reference", end)};
  return {Check::crash, text("the worker {} {}", end, during(phase))};
}

std::optional<Death> Activity::overdue(double timeout) const {
  const Phase now = phase;
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - since.load()).count();
  // The timeout is for kernels. The reference may be far slower, and a short timeout must not stop it.
  const bool in_kernel = now == Phase::kernel || now == Phase::meta || now == Phase::backward;
  const double limit = in_kernel ? timeout : std::max(120.0, 10 * timeout);
  if (now == Phase::idle) return std::nullopt;
  if (const int64_t taken = resident_bytes(process) - bytes_at_start; is_too_much(taken)) {
    if (in_kernel) return Death{Check::crash, text("the worker used up its memory {}", during(now))};
    return Death{.message = "the inputs and the reference used up the worker's memory"};
  }
  if (seconds <= limit) return std::nullopt;
  if (in_kernel)
    return Death{Check::timeout, text("no result after {:g} s (--timeout) {}", limit, during(now))};
  return Death{.message = text("the inputs and the reference took more than {:g} s", limit)};
}

std::shared_ptr<Activity> shared_activity() {
  void* memory = mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {new (memory) Activity, [](Activity* activity) { munmap(activity, sizeof(Activity)); }};
}

void prepare_worker(Activity& activity) {
  activity.bytes_at_start = resident_bytes(getpid());
  activity.process = getpid();
  volunteer_to_be_killed();
  // After a fork, LLVM's OpenMP has forgotten how many threads it should use.
  pin_settings();
  // A caller's handlers would turn one signal into another, or print a traceback for each crash.
  for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(crash, SIG_DFL);
  // A core file of LibTorch takes seconds, and a run may crash hundreds of times.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // Without these, malloc hands each large tensor back to the system, and page faults take a third of the
  // run.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

}  // namespace crossref::harness
