// The `error` check: a kernel must raise on invalid input, and only on that.
#pragma once

#include <vector>

#include "base/pattern.h"
#include "harness/checks/case_check.h"

namespace crossref::harness {

/// The check stops the later checks if the kernel raised, or should have raised.
CaseCheck error_check(std::vector<Regex> refuses);

}  // namespace crossref::harness
