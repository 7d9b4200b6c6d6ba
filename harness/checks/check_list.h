// The checks that judge a case once its kernel has run. docs/checks.md says when each fails.
#pragma once

#include <vector>

#include "base/pattern.h"
#include "harness/checks/case_check.h"

namespace crossref::harness {

/// Returns the checks in the order in which they run. If the kernel raises an error whose message matches one
/// of `refuses`, the case is skipped.
std::vector<CaseCheck> make_checks(Backend& backend, const std::vector<Regex>& refuses);

}  // namespace crossref::harness
