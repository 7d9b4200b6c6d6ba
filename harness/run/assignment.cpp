#include "harness/run/assignment.h"

#include <algorithm>
#include <utility>

#include "harness/backends/backend.h"
#include "harness/torch/environment.h"

namespace crossref::harness {

std::function<void(Phase)> phase_recorder(Backend& backend, Activity& activity) {
  return [&backend, &activity, is_ready = !backend.probe_touches_device()](Phase phase) mutable {
    activity.enter(phase);
    // The first use of a device takes a second or more, which must not count as the kernel's time.
    if (!std::exchange(is_ready, true)) static_cast<void>(backend.healthy());
  };
}

Assignment::Assignment(const Job& job, const Plan& plan, Backend& backend, const std::string& backend_name)
    : job(job), plan(plan), backend(backend), backend_name(backend_name) {
  Env fields = plan.env;
  fields.merge(describe_environment(job.settings));
  for (const Entry& entry : job.entries) {
    if (entry.backend == backend_name && entry.applies(fields)) entries.emplace(entry.op, &entry);
  }
}

const Entry* Assignment::excusing(const Result& result, const Failure& failure) const {
  for (auto [entry, last] = entries.equal_range(result.op); entry != last; ++entry) {
    if (entry->second->excuses(result, failure)) return entry->second;
  }
  return nullptr;
}

bool Assignment::is_unexpected(const Result& result) const {
  return std::ranges::any_of(result.findings.failures,
                             [&](const Failure& failure) { return excusing(result, failure) == nullptr; });
}

const Entry* Assignment::skipping(const Result& named) const {
  for (auto [entry, last] = entries.equal_range(named.op); entry != last; ++entry) {
    if (entry->second->skip && entry->second->selects(named)) return entry->second;
  }
  return nullptr;
}

CaseRunner Assignment::make_runner(Activity& activity) const {
  return {backend, backend_name, job.refuses, phase_recorder(backend, activity)};
}

}  // namespace crossref::harness
