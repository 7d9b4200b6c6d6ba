// A report's cases in groups of one cause, for the formats that people read.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "reports/report.h"

namespace crossref {

struct CaseGroup {
  std::string backend;
  std::set<std::string> ops;
  std::set<std::string> dtypes;
  std::vector<const Result*> cases;  ///< The first is the one to show.

  [[nodiscard]] const Result& example() const { return *cases.front(); }
};

/// The groups of cases with this status, the largest first. They point into the report. Failures are grouped
/// by kernel, backend and symptom, unexpected successes by their entry, and skips by their reason.
std::vector<CaseGroup> group_cases(const Report& report, Status status);

/// "aten::gelu, aten::gelu_ and 2 more"
std::string some_of(const std::set<std::string>& names, std::size_t most);

/// "1 case", "2 cases"
std::string counted(int64_t number, std::string_view singular, std::string_view plural = "");

/// One line that says whether the report needs action, such as "2 causes of failure".
std::string headline(const Report& report, std::size_t causes, std::size_t stale_entries);

}  // namespace crossref
