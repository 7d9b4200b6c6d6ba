#include "reports/analysis/conclusion.h"

#include <algorithm>

#include "base/text.h"
#include "reports/analysis/gaps.h"
#include "reports/analysis/phrases.h"

namespace crossref::inline reports {

int exit_status(const Report& report) {
  const Status worst = count(report).worst();
  if (worst >= Status::xpass) return 1;
  if (!report.partial.empty()) return 2;
  if (report.shard && !report.ops.empty()) return 0;
  const auto is_skipped_output = [](const Result& result) {
    return result.op == whole_model && result.status == Status::skip;
  };
  if (report.model && report.model->compared && std::ranges::any_of(report.results, is_skipped_output))
    return 2;
  // That a model drowns its output in its own rounding is an answer too.
  const bool has_no_answer = report.model && !report.model->amplifies && !model_was_judged(report);
  return worst == Status::skip || has_no_answer || !find_gaps(report).empty() ? 2 : 0;
}

std::string headline(const Report& report, std::size_t causes, std::size_t stale_entries) {
  std::vector<std::string> parts;
  if (!report.partial.empty()) parts.emplace_back("The run is partial");
  if (report.model && !report.model->culprits.empty()) {
    const auto culprits = std::ssize(report.model->culprits);
    parts.push_back(report.model->ranked ? counted(culprits, "module adds error", "modules add error")
                                         : counted(culprits, "culprit"));
  } else if (report.model && report.model->compared && causes > 0) {
    parts.emplace_back("The models differ");
  } else if (causes > 0) {
    parts.push_back(counted(static_cast<int64_t>(causes), "cause of failure", "causes of failure"));
  }
  if (stale_entries > 0)
    parts.push_back(
        counted(static_cast<int64_t>(stale_entries), "unexpected success", "unexpected successes"));
  if (!parts.empty()) return join(parts, ", ");
  if (count(report).worst() == Status::skip ||
      (report.model && exit_status(report) != 0 && find_gaps(report).empty()))
    return report.model && model_was_judged(report) ? "Too little was checked" : "Nothing was checked";
  const std::vector<std::string> names = unchecked_names(report);
  const auto unchecked = std::ssize(names) + std::ssize(report.absent);
  if (unchecked > 0)
    return "Nothing was checked of " + counted(unchecked, "named op or backend", "named ops or backends");
  return find_gaps(report).empty() ? "All is as expected" : "Too little was checked";
}

}  // namespace crossref::inline reports
