// Confirms many failures with one fresh process.
//
// A failure may be caused by an earlier case that damaged the worker, or by chance. rerun.h finds out which,
// but takes at least one fork for each failure, and a fork costs as much as hundreds of cases. So a worker
// reports a failure at once and goes on, and the pool collects the failures of that worker in a batch. A
// fresh process then runs them again in reverse order, so that no case follows one that preceded it before.
// If each fails just as it did, the results stand. Otherwise the units are rolled back to their first
// failures, and run again with a fresh process for each failure that needs one.
#pragma once

#include <chrono>
#include <vector>

#include "harness/run/assignment.h"
#include "harness/run/task.h"

namespace crossref::harness {

/// Runs the failures again in this process, which must not have run a kernel yet.
ConfirmReply confirm_failures(CaseRunner& runner, const ConfirmRequest& request);

/// The pool's record of the failures that one worker has deferred.
class FailureBatch {
 public:
  void add(DeferredFailure failure);

  [[nodiscard]] bool empty() const { return failures_.empty(); }
  [[nodiscard]] bool has_unit(std::size_t unit) const;

  /// Whether it has waited so long that a killed run would lose much work.
  [[nodiscard]] bool is_due() const;

  /// Keeps the end of a unit from being reported until the unit's failures are confirmed.
  void hold(const UnitFinished& finished) { held_.push_back(finished); }

  [[nodiscard]] ConfirmRequest request() const;

  /// The reply that stands for a process that died while it ran the request.
  [[nodiscard]] ConfirmReply doubt_all() const;

  /// Reports the units as finished or as rolled back, and empties the batch. Returns the tasks to run again.
  std::vector<Task> settle(const ConfirmReply& reply, const EventSink& report);

 private:
  std::vector<DeferredFailure> failures_;
  std::vector<UnitFinished> held_;
  std::chrono::steady_clock::time_point started_;
};

}  // namespace crossref::harness
