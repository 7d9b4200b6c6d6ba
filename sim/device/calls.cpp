#include "sim/device/calls.h"

#include <utility>

#include "sim/device/host_lines.h"
#include "sim/device/report.h"
#include "sim/device/streams.h"

namespace crossref::sim::device {
namespace {

void use_context() {
  Process& process = the<Process>();
  this_thread().has_context = process.is_active[this_thread().device] = true;
  if (process.sticky == Error::none) return;
  process.sticky_is_known = true;
  // Nothing is still running on a device that has failed.
  for (int device = 0; device < process.device_count; ++device) wait_for_queued_work(device);
  throw Failure{process.sticky};
}

template <class Call>
int with_line(SourceLine line, Call call) {
  std::swap(this_thread().line, line);
  const int error = call();
  this_thread().line = std::move(line);
  return error;
}

}  // namespace

int query(const Body& body) {
  const Lock lock;
  Error error = Error::none;
  try {
    start_driver();
    body();
  } catch (const Failure& failure) {
    error = failure.error;
  } catch (const std::bad_alloc&) {
    error = Error::out_of_memory;
  } catch (const std::exception& bug) {
    refuse(std::string("a call that failed inside the virtual GPU (") + bug.what() + ")");
    error = Error::unknown;
  }
  if (error != Error::none && !this_thread().in_driver) this_thread().last_error = error;
  return static_cast<int>(error);
}

int answer(const Body& body) {
  return query([&] {
    use_context();
    body();
  });
}

// Reading Python's frames may collect garbage, and so call CUDA. It must therefore come before the body.
int traced(const Body& body) { return traced_at(caller_line(), body); }

int traced_at(SourceLine line, const Body& body) {
  return with_line(std::move(line), [&] { return answer(body); });
}

int traced_query(const Body& body) {
  return with_line(caller_line(), [&] { return query(body); });
}

}  // namespace crossref::sim::device
