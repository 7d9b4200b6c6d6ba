// A report in each format. The tables must have been applied to it.
#pragma once

#include <ostream>
#include <string>

#include "reports/analysis/advice.h"
#include "reports/results/report.h"

namespace crossref::inline reports {

inline constexpr int report_format = 1;

struct TerminalStyle {
  bool colour = false;
  bool verbose = false;    ///< Every failure in full, and not just one for each cause.
  std::string replay_all;  ///< The command that replays every failure.
  Reader reader = Reader::shell;
};

void write_terminal(const Report& report, const TerminalStyle& style, std::ostream& out);
void write_model_terminal(const Report& report, const TerminalStyle& style, std::ostream& out);
void write_json(const Report& report, std::ostream& out, Reader reader = Reader::shell);
void write_junit(const Report& report, std::ostream& out, Reader reader = Reader::shell);
/// One page that needs no other file.
void write_html(const Report& report, const std::string& replay_all, std::ostream& out,
                Reader reader = Reader::shell);
/// Short enough for a comment on a pull request.
void write_markdown(const Report& report, std::ostream& out, Reader reader = Reader::shell);

/// One row of the JSON report's `results`, on one line.
std::string write_result(const Result& result);
/// Reads what write_result() wrote. Throws InputError.
Result parse_result(std::string_view row);

}  // namespace crossref::inline reports
