// What a fork server and its workers know about their part of a job.
#pragma once

#include <map>
#include <string>

#include "harness/run/case_runner.h"
#include "harness/run/plan.h"

namespace crossref::harness {

class Rerunner;

/// What a CaseRunner calls to record each phase in `activity`.
std::function<void(Phase)> phase_recorder(Backend& backend, Activity& activity);

struct Assignment {
  Assignment(const Job& job, const Plan& plan, Backend& backend, const std::string& backend_name);

  /// The table entry that expects this failure, or null.
  [[nodiscard]] const Entry* excusing(const Result& result, const Failure& failure) const;
  /// Whether the result has a failure that no table entry expects.
  [[nodiscard]] bool is_unexpected(const Result& result) const;
  /// The table entry that keeps the case from running, or null.
  [[nodiscard]] const Entry* skipping(const Result& named) const;

  /// A runner for the backend that records each phase in `activity`.
  [[nodiscard]] CaseRunner make_runner(Activity& activity) const;

  const Job& job;
  const Plan& plan;
  Backend& backend;
  std::string backend_name;
  Rerunner* rerunner = nullptr;  ///< Set in a worker whose own forks could not run the kernel.
  std::multimap<std::string_view, const Entry*> entries;  ///< The table entries that apply here, by op.
};

}  // namespace crossref::harness
