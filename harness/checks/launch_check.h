// The `gpu` check: a kernel must give right values in each of the backend's other launch modes, such as on a
// side stream or replayed from a captured graph.
#pragma once

#include "harness/checks/case_check.h"

namespace crossref::harness {

/// Adds a failure that shows only in the launch mode `way`, as one of `gpu`.
void fail_in_mode(const std::string& way, const Failure& failure, Findings& findings);

/// It runs only on a case that has passed every other check.
Next launch_check(CheckContext& context);

}  // namespace crossref::harness
