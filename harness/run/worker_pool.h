// Hands units to workers, and replaces the workers that die or are damaged.
#pragma once

#include <functional>
#include <vector>

#include "harness/run/assignment.h"
#include "harness/run/events.h"

namespace crossref::harness {

/// What a backend is to run of its plan.
struct WorkOrder {
  std::vector<std::size_t> units;
  double fuzz_seconds = 0;  ///< If set, it goes round all units of the plan for this long instead.
};
CROSSREF_PACKED_FIELDS(WorkOrder, units, fuzz_seconds)

/// What each worker starts from.
struct WorkerSetup {
  const Job& job;
  const Plan& plan;
  const std::string& backend_name;
  std::shared_ptr<Backend> backend;  ///< Null if each worker loads the user's code, and makes its own.
};

/// Runs the order on the job's number of workers. `flush` is called after each burst of events.
void run_on_workers(const WorkerSetup& setup, const WorkOrder& order, const EventSink& report,
                    const std::function<void()>& flush);

/// In a worker, how many its pool had when it started. Elsewhere it is 1.
unsigned pool_size();

}  // namespace crossref::harness
