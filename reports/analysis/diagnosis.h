// Groups a report's failures by cause. For each cause, it says when the kernel fails and what to do if that
// is by design.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/advice.h"
#include "reports/analysis/conditions.h"
#include "reports/analysis/digest.h"

namespace crossref::inline reports {

struct Diagnosis {
  CaseGroup group;  ///< Its example is its smallest telling case.
  /// Such as: fails only when `x` is not contiguous (22 of 22 such cases); if that is by design, add ...
  std::string summary;
  /// For each message with which the kernel refuses these cases, the option that makes them skips.
  std::vector<std::string> refusals;
};

/// The unexpected failures, with the most cases first. They point into the report.
std::vector<Diagnosis> diagnose(const Report& report, Reader reader);

/// The option that leaves such cases out of a run. Empty if none does. `usable` has the dtypes that work.
std::string excluding(const Explained& part, std::set<std::string> usable, Reader reader);

}  // namespace crossref::inline reports
