// A report in each format. The tables must have been applied to it.
#pragma once

#include <ostream>
#include <string>

#include "reports/report.h"

namespace crossref {

inline constexpr int report_format = 1;

struct TerminalStyle {
  bool colour = false;
  bool verbose = false;    ///< Every failure in full, and not just the first few of each op and check.
  std::string replay_all;  ///< The command that replays every failure.
};

void write_terminal(const Report& report, const TerminalStyle& style, std::ostream& out);
void write_model_terminal(const Report& report, const TerminalStyle& style, std::ostream& out);
void write_json(const Report& report, std::ostream& out);
void write_junit(const Report& report, std::ostream& out);

/// The JSON report's members on a model, each after a comma.
std::string model_members(const ModelReport& report);

/// One row of the JSON report's `results`, on one line. Workers send their results in this form too.
std::string write_result(const Result& result);
Result parse_result(std::string_view row);

/// If most of an op's cases are skipped, their commonest reason, on one line.
std::string why_skipped(const OpSummary& summary);

/// A failed case's checks, their worst elements, and its replay command, each line indented by two spaces.
std::string describe_failures(const Result& result);

}  // namespace crossref
