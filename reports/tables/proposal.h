// The narrowest table entries that would excuse a report's failures.
#pragma once

#include <string>
#include <vector>

#include "reports/results/report.h"

namespace crossref::inline reports {

struct Wording {
  std::string reason;
  std::string link;
  std::vector<std::string> env;  ///< Fields that each entry is limited to, with the report's values.
};

struct Proposal {
  std::string backend;
  std::string op;
  Check check{};
  std::vector<std::string> lines;  ///< Its members as JSON, without the braces.
};

/// Proposes entries for the ops that the globs select, or for all ops if there are no globs. No entry selects
/// a case of the report that passed its check. Throws InputError for an unknown field.
std::vector<Proposal> propose_entries(const Report& report, const std::vector<std::string>& ops,
                                      const Wording& wording);

}  // namespace crossref::inline reports
