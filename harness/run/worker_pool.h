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

/// Runs the order on the job's number of workers. `flush` is called after each burst of events.
void run_on_workers(const Assignment& assignment, const WorkOrder& order, const EventSink& report,
                    const std::function<void()>& flush);

}  // namespace crossref::harness
