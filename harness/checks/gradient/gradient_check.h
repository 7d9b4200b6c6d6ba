// The `gradient` check of docs/gradients.md.
#pragma once

#include <vector>

#include "base/pattern.h"
#include "harness/checks/case_check.h"

namespace crossref::harness {

CaseCheck gradient_check(Backend& backend, std::vector<Regex> refuses);

}  // namespace crossref::harness
