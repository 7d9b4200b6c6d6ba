// What the worker pool and its workers say to each other.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "harness/run/activity.h"
#include "harness/run/events.h"

namespace crossref::harness {

/// An unexpected failure that may not be the fault of its own case.
struct Suspect {
  Packed<Result> result;
  std::size_t since = 0;  ///< The first case of the unit that ran in the process in which it failed.
};
CROSSREF_PACKED_FIELDS(Suspect, result, since)

/// How far a unit has got, so that a new worker can continue it.
struct Task {
  std::size_t unit = 0;
  std::size_t next = 0;        ///< The first case that has no result yet.
  std::size_t since = 0;       ///< The first case that the latest worker ran.
  std::size_t failures = 0;    ///< The number of unexpected failures.
  uint32_t failed_checks = 0;  ///< A bit for each check that has been the main one of a failure.
  int unrepeated = 0;          ///< The number of failures that did not repeat.
  bool has_damage = false;     ///< One of those failures was caused by an earlier case.
  int restarts = 0;            ///< The number of workers that unexpected failures have cost.
  int hangs = 0;
  std::string hung_op;

  // What the last worker left to be settled about case `next`.
  std::optional<Death> death;
  std::optional<Packed<Result>> suspect;
  bool was_retried = false;  ///< The suspect has already been run a second time.

  /// Whether failures wait to be confirmed in a batch. See confirmation.h.
  bool defers = false;
  /// After a rollback: failures, by position, that are investigated when the unit gets to them.
  std::map<std::size_t, Suspect> unconfirmed;

  /// Moves on, once case `next` has its result.
  void advance() {
    ++next;
    death.reset();
    suspect.reset();
    was_retried = false;
  }
};
CROSSREF_PACKED_FIELDS(Task, unit, next, since, failures, failed_checks, unrepeated, has_damage, restarts,
                       hangs, hung_op, death, suspect, was_retried, defers, unconfirmed)

/// The state from which another worker would continue if this one died.
struct Checkpoint {
  Task task;
};
CROSSREF_PACKED_FIELDS(Checkpoint, task)

/// The worker can run no more cases, and a fresh one must continue the task.
struct Handover {
  Task task;
};
CROSSREF_PACKED_FIELDS(Handover, task)

/// A failure that has been reported, but is not confirmed yet.
struct DeferredFailure {
  Task before;  ///< The task as it was when the case started.
  Packed<Result> result;
};
CROSSREF_PACKED_FIELDS(DeferredFailure, before, result)

/// Asks a fresh worker whether these failures repeat.
struct ConfirmRequest {
  std::vector<Packed<Result>> failures;
};
CROSSREF_PACKED_FIELDS(ConfirmRequest, failures)

struct ConfirmReply {
  /// The failures that must be investigated one by one, as indices into the request. The others simply run
  /// again. It is empty if all failures repeated.
  std::vector<std::size_t> doubtful;
};
CROSSREF_PACKED_FIELDS(ConfirmReply, doubtful)

using WorkerRequest = std::variant<Task, ConfirmRequest>;
using WorkerReply = std::variant<Event, Checkpoint, Handover, DeferredFailure, ConfirmReply>;

}  // namespace crossref::harness
