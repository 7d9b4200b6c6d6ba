// The checks that judge a case once its kernel has run. docs/checks.md says when each fails.
#pragma once

#include <vector>

#include "base/pattern.h"
#include "harness/checks/case_check.h"

namespace crossref::harness {

/// In the order in which they run. An error whose message matches one of `refuses` is a skip.
std::vector<CaseCheck> make_checks(Backend& backend, const std::vector<Regex>& refuses);

}  // namespace crossref::harness
