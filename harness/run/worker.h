// A worker runs units of cases, and sends each result as it comes, so that its death loses none.
#pragma once

#include <string>

#include "base/child.h"
#include "harness/run/case_runner.h"
#include "harness/run/plan.h"

namespace crossref::harness {

/// The kinds of message from a worker to its server, and from there to the parent.
namespace message {
inline constexpr char loading = 'L';  ///< The library that the server is about to load.
inline constexpr char plan = 'P';
inline constexpr char task = 'T';  ///< From a worker, what the next must know if this one dies.
inline constexpr char result = 'R';
inline constexpr char blame = 'B';    ///< A failure for a case that has been reported, or for none.
inline constexpr char unit = 'U';     ///< The unit of the results that follow.
inline constexpr char done = 'D';     ///< A unit is done. The body counts its dropped samples.
inline constexpr char spoiled = 'S';  ///< The worker ends, and another must go on with this task.
inline constexpr char finished = 'F';
}  // namespace message

/// How far a unit has got. Nothing in it depends on other units, so neither do the results.
struct Task {
  std::size_t unit = 0;
  std::size_t next = 0;        ///< The first case that has no result yet.
  std::size_t since = 0;       ///< The first case that the latest worker ran.
  std::size_t failures = 0;    ///< The unexpected ones.
  int doubts = 0;              ///< The failures that did not repeat.
  bool damages = false;        ///< One of those was the doing of an earlier case.
  uint32_t failed_checks = 0;  ///< A bit for each check that has been the main one of a failure.
  bool is_doubted = false;     ///< `suspect` has had its try as the first case of a worker.
  int restarts = 0;            ///< The workers that unexpected failures have cost.
  int hangs = 0;
  std::string hung_op;
  Death death;          ///< Of the last worker, on case `next`. Its message is empty if it did not die.
  std::string suspect;  ///< The last worker's packed result for case `next`, if that needs a second look.
};

std::string write_task(const Task& task);
Task parse_task(const std::string& body);

/// What a server and its workers share.
struct Assignment {
  const Job& job;
  const Plan& plan;
  Backend& backend;
  std::string backend_name;
  std::multimap<std::string_view, const Entry*> entries;  ///< Those that apply here, by op.
  std::vector<std::size_t> units;                         ///< Those to run, unless it is fuzzing.

  /// Null if no entry excuses it.
  [[nodiscard]] const Entry* excusing(const Result& result, const Failure& failure) const;
  /// Whether it has a failure that no entry excuses.
  [[nodiscard]] bool is_unexpected(const Result& result) const;
  /// The entry that keeps the case from running, if one does.
  [[nodiscard]] const Entry* skipping(const Result& named) const;
};

/// Takes tasks from the channel until it closes, or a kernel spoils the process.
void work(const Assignment& assignment, Channel& channel, Activity& activity, const Send& send);

/// Runs the units in this process, and sends what a pool would.
void run_here(const Assignment& assignment, const Send& send);

/// Runs the units on forked workers, and sends their results to `parent`. When fuzzing, it goes round the
/// plan for that long.
void run_pool(const Assignment& assignment, double fuzz_seconds, Channel& parent);

}  // namespace crossref::harness
