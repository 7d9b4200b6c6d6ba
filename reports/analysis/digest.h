// Groups cases and describes them, for the report formats that people read.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "reports/analysis/phrases.h"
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

/// "12 cases: 10 pass, 2 fail, ..."
std::string describe_counts(const Counts& counts);
/// A sentence that says that the report is partial or a shard. Empty if it is whole.
std::string describe_extent(const Report& report);

/// If most of an op's cases are skipped, their commonest reason, on one line.
std::string why_skipped(const OpSummary& summary);

/// For example, "it uses TF32 at matmul.py:21", or a weaker claim if no such instruction was seen.
std::string describe_imprecision(const Result& result, Allowance allowance);

/// A failed case's checks, their worst elements, and its replay command, each line indented by two spaces.
std::string describe_failures(const Result& result);

}  // namespace crossref::inline reports
