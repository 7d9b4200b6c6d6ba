// The checks that judge a case once its kernel has run. docs/checks.md says when each fails.
#pragma once

#include <vector>

#include "base/pattern.h"
#include "harness/checks/case_check.h"

namespace crossref::harness {

/// A backend whose results the usual checks cannot judge derives from this too, and gives its own list.
class OwnChecks {
 public:
  virtual ~OwnChecks() = default;
  [[nodiscard]] virtual std::vector<CaseCheck> checks(const std::vector<Regex>& refuses) const = 0;
};

/// Returns the checks in the order in which they run. If the kernel raises an error whose message matches one
/// of `refuses`, the case is skipped.
std::vector<CaseCheck> make_checks(Backend& backend, const std::vector<Regex>& refuses);

}  // namespace crossref::harness
