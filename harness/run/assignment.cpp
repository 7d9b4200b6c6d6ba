#include "harness/run/assignment.h"

#include <algorithm>

#include "harness/torch/environment.h"

namespace crossref::harness {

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
  return {backend, backend_name, job.refuses, [&activity](Phase phase) { activity.enter(phase); }};
}

}  // namespace crossref::harness
