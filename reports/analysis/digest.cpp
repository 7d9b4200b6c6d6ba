#include "reports/analysis/digest.h"

#include <algorithm>

#include "base/shape.h"
#include "base/text.h"
#include "reports/analysis/advice.h"
#include "reports/analysis/causes.h"
#include "reports/render/terminal_text.h"

namespace crossref::inline reports {
namespace {

std::string group_key(const Result& result) {
  if (result.status == Status::xpass) return result.note;
  if (result.status == Status::skip) return result.backend + "\n" + first_line(result.note);
  return cause_key(result) + (result.flaky ? "\nflaky" : "");
}

/// An error map of a few dozen elements makes a better example than a map of one element or of a million.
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
    CaseGroup& group = by_key[group_key(result)];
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

std::string describe_counts(const Counts& counts) {
  return text(
      "{} case{}: {} pass, {} fail, {} xfail (expected failures), {} xpass (unexpected successes), {} skip",
      counts.total(), counts.total() == 1 ? "" : "s", counts[Status::pass], counts[Status::fail],
      counts[Status::xfail], counts[Status::xpass], counts[Status::skip]);
}

std::string describe_extent(const Report& report) {
  if (!report.partial.empty()) return text("This report is partial: {}.", report.partial);
  if (!report.shard) return "";
  return text("This is shard {} of {}. Unexpected successes show only after `crossref report merge`.",
              report.shard->index, report.shard->count);
}

std::string why_skipped(const OpSummary& summary) {
  if (2 * summary.counts[Status::skip] <= summary.counts.total()) return "";
  std::map<std::string_view, int64_t> counts;
  for (const Result* result : summary.results) counts[result->note] += result->status == Status::skip ? 1 : 0;
  if (counts.empty()) return "";
  return first_line(
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first);
}

std::string describe_imprecision(const Result& result, Allowance allowance) {
  const std::vector<ImpreciseInstruction>& seen = result.findings.imprecise;
  const auto found = std::ranges::find(seen, allowance, &ImpreciseInstruction::allowance);
  // The instructions for float8 do not show how often a kernel promotes its sums.
  if (found != seen.end() && allowance != Allowance::float8_fast_accum)
    return text("it uses {} at {}", imprecision(allowance), found->place);
  return text("its errors are within those of {}{}", imprecision(allowance),
              found != seen.end() ? " at " + found->place : "");
}

std::string describe_failures(const Result& result) {
  std::string lines;
  for (const Failure& failure : result.findings.failures) {
    lines += text("  {}: {}\n", name(failure.check), indented(failure.message, "    "));
    if (!failure.excuse.empty()) lines += text("    expected: {}\n", failure.excuse);
  }
  const auto allowed = std::ranges::find_if(result.findings.failures,
                                            [](const Failure& each) { return each.allowed_by.has_value(); });
  if (allowed != result.findings.failures.end()) {
    lines += text("  cause: {}, which the setting {} allows\n",
                  describe_imprecision(result, *allowed->allowed_by), name(*allowed->allowed_by));
  }
  if (result.flaky) lines += "  flaky: the failure did not repeat\n";
  if (!result.note.empty()) lines += text("  note: {}\n", indented(result.note, "    "));
  if (!result.replay.empty()) lines += text("  replay: {}\n", result.replay);
  return lines;
}

}  // namespace crossref::inline reports
