// Finds out whose fault a failure is: the case's, an earlier case's, or that of chance.
#pragma once

#include "harness/run/worker.h"

namespace crossref::harness {

/// After this many searches in a unit, the next failure that does not repeat is taken to be of their kind.
inline constexpr int most_searches = 2;

/// Runs case `task.next` again in fresh processes, so this one must not have run a kernel. If the failure
/// repeats, `result` stays. If the case fails only after earlier ones, `result` becomes the one that it has
/// alone, and the failure that is returned is for those. Otherwise `result` is marked as flaky.
std::optional<Result> take_second_look(const Assignment& assignment, const std::vector<Case>& cases,
                                       Task& task, Result& result);

}  // namespace crossref::harness
