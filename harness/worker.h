// A worker runs units of cases, and sends each result as it comes, so that its death loses none.
#pragma once

#include <string>

#include "harness/case_runner.h"
#include "harness/child.h"
#include "harness/plan.h"

namespace crossref {

/// The kinds of message from a worker to its server, and from there to the parent.
namespace message {
inline constexpr char loading = 'L';  ///< The library that the server is about to load.
inline constexpr char plan = 'P';
inline constexpr char task = 'T';
inline constexpr char result = 'R';
inline constexpr char unit = 'U';     ///< The unit of the results that follow.
inline constexpr char done = 'D';     ///< A unit is done. The body counts its dropped samples.
inline constexpr char spoiled = 'S';  ///< The worker ends, and another must go on with its unit.
inline constexpr char finished = 'F';
}  // namespace message

struct Task {
  std::size_t unit = 0;
  std::size_t next = 0;    ///< The first case that has no result yet.
  bool cut_short = false;  ///< The op has hung too often, so its remaining cases are skipped.
  Death death;             ///< Of the last worker, on case `next`. Its message is empty if it did not die.
};

std::string write_task(const Task& task);

/// What a server and its workers share.
struct Assignment {
  const Job& job;
  const Plan& plan;
  Backend& backend;
  std::string backend_name;
  std::vector<const Entry*> skips;  ///< The entries that keep cases from running here.
};

/// Takes tasks from the channel until it closes, or a kernel spoils the process.
void work(const Assignment& assignment, Channel& channel, Activity& activity);

/// Runs the plan in this process, and sends what a pool would.
void run_here(const Assignment& assignment, const Send& send);

/// Runs the plan on forked workers, and sends their results to `parent`.
void run_pool(const Assignment& assignment, const Channel& parent);

}  // namespace crossref
