#include "reports/digest.h"

#include <algorithm>

#include "reference/shape.h"
#include "reference/text.h"
#include "reports/causes.h"

namespace crossref {
namespace {

std::string key_of(const Result& result) {
  if (result.status == Status::xpass) return result.note;
  if (result.status == Status::skip) return result.backend + "\n" + first_line(result.note);
  return cause_key(result) + (result.flaky ? "\nflaky" : "");
}

/// A map of a few dozen elements says more than one of a single element, or of a million.
double distance_from_telling(const Result* result) {
  constexpr double telling = 64;
  if (result->findings.failures.empty()) return 0;
  const std::optional<ErrorMap>& map = main_failure(*result).map;
  double elements = 1;
  for (const int64_t size : map ? map->sizes : Shape())
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  return std::max(elements / telling, telling / elements);
}

}  // namespace

std::vector<CaseGroup> group_cases(const Report& report, Status status) {
  std::map<std::string, CaseGroup> by_key;
  for (const Result& result : report.results) {
    if (result.status != status) continue;
    CaseGroup& group = by_key[key_of(result)];
    group.backend = result.backend;
    group.ops.insert(result.op);
    group.dtypes.insert(result.dtype);
    group.cases.push_back(&result);
  }
  std::vector<CaseGroup> groups;
  for (auto& [key, group] : by_key) {
    const auto example = std::ranges::min_element(group.cases, {}, distance_from_telling);
    std::rotate(group.cases.begin(), example, example + 1);
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, std::greater(), [](const CaseGroup& group) { return group.cases.size(); });
  return groups;
}

std::string some_of(const std::set<std::string>& names, std::size_t most) {
  const std::vector<std::string> first(names.begin(), std::next(names.begin(), std::min(most, names.size())));
  return join(first, ", ") + (names.size() > most ? text(" and {} more", names.size() - most) : "");
}

std::string counted(int64_t number, std::string_view singular, std::string_view plural) {
  std::string digits = std::to_string(number);
  for (int64_t at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  if (singular.empty()) return digits;
  return number == 1 || !plural.empty() ? text("{} {}", digits, number == 1 ? singular : plural)
                                        : text("{} {}s", digits, singular);
}

std::string headline(const Report& report, std::size_t causes, std::size_t stale_entries) {
  std::vector<std::string> parts;
  if (!report.partial.empty()) parts.emplace_back("The run is partial");
  if (report.model && !report.model->culprits.empty()) {
    parts.push_back(counted(std::ssize(report.model->culprits), "culprit"));
  } else if (causes > 0) {
    parts.push_back(counted(static_cast<int64_t>(causes), "cause of failure", "causes of failure"));
  }
  if (stale_entries > 0)
    parts.push_back(
        counted(static_cast<int64_t>(stale_entries), "unexpected success", "unexpected successes"));
  if (!parts.empty()) return join(parts, ", ");
  if (exit_status(report) != 0 || report.results.empty()) return "Nothing was checked";
  const int64_t unchecked = std::ssize(unchecked_ops(report));
  return unchecked > 0 ? "Nothing was checked of " + counted(unchecked, "op") : "All is as expected";
}

}  // namespace crossref
