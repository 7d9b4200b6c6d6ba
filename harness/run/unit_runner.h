// Runs the cases of a unit in this process. Each result is sent as it comes, so that a crash loses none.
#pragma once

#include <functional>
#include <vector>

#include "harness/run/assignment.h"
#include "harness/run/task.h"

namespace crossref::harness {

using ReplySink = std::function<void(const WorkerReply&)>;

/// Continues the task in a worker. Returns false if the rest of the unit needs a fresh process, and `task`
/// then says how far it got.
bool run_task(const Assignment& assignment, CaseRunner& runner, Task& task, const ReplySink& send);

/// For Job::in_process: runs the units without forking, and reports the events that a worker pool would.
void run_in_this_process(const Assignment& assignment, const std::vector<std::size_t>& units,
                         const EventSink& report);

}  // namespace crossref::harness
