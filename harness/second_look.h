// Finds out whose fault a failure is: the case's, an earlier case's, or that of chance.
#pragma once

#include "harness/worker.h"

namespace crossref {

/// Runs case `task.next` again in fresh processes, so this one must not have run a kernel. If the failure
/// repeats, `result` stays. If the case fails only after earlier ones, `result` becomes the one that it has
/// alone, and the failure that is returned is for those. Otherwise `result` is marked as flaky.
std::optional<Result> take_second_look(const Assignment& assignment, const std::vector<Case>& cases,
                                       Task& task, Result& result);

}  // namespace crossref
