// Failing cases as files, with the commands that run them again.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "reports/results/report.h"

namespace crossref::inline reports {

/// How to run a saved case again: `program replay FILE flags --backend NAME`. Both are already quoted.
/// Without a program, it is Python's `check()`.
struct ReplayCommand {
  std::string program;
  std::string flags;

  /// `words` are the command and its file, quoted.
  [[nodiscard]] std::string line(const std::string& words, const std::set<std::string>& backends) const;
};

/// Writes each failing case into `folder`, and sets its result's `replay`. If there are several, it writes
/// them all to one more file, and returns the command for that.
std::string save_failures(Report& report, const std::filesystem::path& folder, const ReplayCommand& command);

}  // namespace crossref::inline reports
