// Runs a job. The calling process runs no kernel and loads no plug-in, unless the job says `in_process`.
#pragma once

#include <functional>
#include <string>

#include "harness/run/job.h"
#include "harness/run/plan.h"

namespace crossref::harness {

struct Progress {
  std::size_t done = 0;  ///< In units of work, each an op in one dtype or a few replayed cases.
  std::size_t total = 0;
  std::size_t cases = 0;
  std::string_view op;
  std::string_view backend;
  /// Of a model, the run that is under way. The units are then its nodes, and `op` is the node's module.
  std::string_view run;
};

/// Throws InputError. Any such error that can be found before the first case is thrown before it.
JobResult run_job(const Job& job, const std::function<void(const Progress&)>& on_progress = {});

/// Adds a backend to the outcome's report, as present or absent. Throws InputError if the job needs it and it
/// is absent.
void record_backend(const Job& job, const std::string& backend, const Plan& plan, JobResult& outcome);

}  // namespace crossref::harness
