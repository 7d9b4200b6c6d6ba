// What the formats that people read have in common: groups of one cause, and their wording.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "reports/results/report.h"

namespace crossref::inline reports {

struct CaseGroup {
  std::string backend;
  std::set<std::string> ops;
  std::set<std::string> dtypes;
  std::vector<const Result*> cases;  ///< The first is the one to show.

  [[nodiscard]] const Result& example() const { return *cases.front(); }
};

/// The groups of cases with this status, the largest first. They point into the report. Expected failures are
/// grouped by kernel, backend and symptom, unexpected successes by their entry, and skips by their reason.
/// diagnose() groups the unexpected failures.
std::vector<CaseGroup> group_cases(const Report& report, Status status);

/// "aten::gelu, aten::gelu_ and 2 more"
std::string some_of(const std::set<std::string>& names, std::size_t most);

/// "float16, float32 or float64"
std::string alternatives(std::vector<std::string> words);

/// "1 case", "2 cases"
std::string counted(int64_t number, std::string_view singular, std::string_view plural = "");

/// One line that says whether the report needs action, such as "2 causes of failure".
std::string headline(const Report& report, std::size_t causes, std::size_t stale_entries);

/// "12 cases: 10 pass, 2 fail, ..."
std::string describe_counts(const Counts& counts);
/// That the report is partial or a shard. Empty if it is whole.
std::string describe_extent(const Report& report);

/// If most of an op's cases are skipped, their commonest reason, on one line.
std::string why_skipped(const OpSummary& summary);

/// A failed case's checks, their worst elements, and its replay command, each line indented by two spaces.
std::string describe_failures(const Result& result);

}  // namespace crossref::inline reports
