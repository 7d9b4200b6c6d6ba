// Finds out whose fault a failure is: that of its own case, of an earlier case, or of chance.
#pragma once

#include "harness/run/assignment.h"
#include "harness/run/restarting_worker.h"
#include "harness/run/task.h"

namespace crossref::harness {

/// After this many searches for a culprit in one unit, later failures that do not repeat are taken to have
/// the same kind of cause.
inline constexpr int most_searches = 2;

/// Some of a unit's cases, by their positions in the shard.
struct RerunRequest {
  std::size_t unit = 0;
  std::vector<std::size_t> positions;
};
CROSSREF_PACKED_FIELDS(RerunRequest, unit, positions)

/// Fresh processes for a worker that loads the user's code itself, which must make this first.
class Rerunner {
 public:
  Rerunner(const Job& job, const Plan& plan, const std::string& backend_name);

  /// The result of the last case, or nothing if the process dies.
  std::optional<Result> run(const RerunRequest& request);

 private:
  RestartingWorker<Result, RerunRequest> worker_;
};

/// Runs case `task.next` again in fresh processes. Unless the assignment has a Rerunner, it forks them, so
/// this process must not have run a kernel.
///
/// If the failure repeats, `result` stays as it is. If the case fails only after certain earlier cases,
/// `result` becomes the one that it has alone, and the return value is a failure for those earlier cases.
/// Otherwise `result` is marked as flaky.
std::optional<Result> attribute_failure(const Assignment& assignment, const std::vector<Case>& cases,
                                        Task& task, Result& result);

}  // namespace crossref::harness
