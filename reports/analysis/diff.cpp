#include "reports/analysis/diff.h"

#include <algorithm>
#include <unordered_map>

#include "base/json_input.h"
#include "base/text.h"
#include "reports/analysis/causes.h"
#include "reports/render/terminal_text.h"
#include "reports/results/environment.h"

namespace crossref::inline reports {
namespace {

constexpr std::array<std::string_view, change_names.size()> headings = {"Broke",
                                                                        "Now fail, and a table expects it",
                                                                        "No longer checked",
                                                                        "Errors that grew, and still pass",
                                                                        "Fixed",
                                                                        "Only in the first",
                                                                        "Only in the second"};

/// The thresholds are above what a different order of summation changes. The noise unit becomes wider when a
/// case needs the sensitivity estimate, so the plain RMSE is compared too.
bool has_grown(const Result& before, const Result& after) {
  if (!before.noise || !after.noise) return false;
  return (*after.noise >= 1.5 * *before.noise && *after.noise >= *before.noise + 0.5) ||
         (*after.noise >= 0.5 && before.rmse > 0 && after.rmse >= 4 * before.rmse.value_or(0));
}

bool fails_another_check(const Result& before, const Result& after) {
  return std::ranges::any_of(after.findings.failures, [&](const Failure& failure) {
    return failure.excuse.empty() &&
           std::ranges::none_of(before.findings.failures, [&](const Failure& earlier) {
             return earlier.check == failure.check && earlier.excuse.empty();
           });
  });
}

std::optional<Change> change_of(const Result& before, const Result& after) {
  const bool failed = !before.findings.failures.empty();
  const bool fails = !after.findings.failures.empty();
  if (fails_another_check(before, after)) return Change::broke;
  if (after.status == Status::skip)
    return before.status == Status::skip ? std::nullopt : std::optional(Change::unchecked);
  if (failed != fails) return fails ? Change::excused : Change::fixed;
  return after.status != Status::fail && has_grown(before, after) ? std::optional(Change::grew)
                                                                  : std::nullopt;
}

std::string detail(const ChangedCase& changed) {
  const auto failure = [](const Result& result) {
    return text("{}: {}", name(main_failure(result).check), first_line(main_failure(result).message));
  };
  switch (changed.change) {
    case Change::broke:
      return (changed.before == nullptr ? "(new) " : "") + failure(*changed.after) +
             (changed.after->flaky ? " (flaky)" : "");
    case Change::excused:
      return failure(*changed.after);
    case Change::unchecked:
      return first_line(changed.after->note);
    case Change::grew:
      return text("from {:.3g} to {:.3g} noise units; the RMSE from {:.3g} to {:.3g}",
                  changed.before->noise.value_or(0), changed.after->noise.value_or(0),
                  changed.before->rmse.value_or(0), changed.after->rmse.value_or(0));
    case Change::fixed:
      return "it failed " + failure(*changed.before);
    default:
      return "";
  }
}

const Result& either(const ChangedCase& changed) {
  return changed.after != nullptr ? *changed.after : *changed.before;
}

void write_section(const Diff& diff, Change change, bool verbose, std::ostream& out) {
  std::map<std::pair<std::string, std::string>, std::vector<const ChangedCase*>> by_op;
  for (const ChangedCase& changed : diff.cases) {
    if (changed.change == change) by_op[{either(changed).op, either(changed).backend}].push_back(&changed);
  }
  if (by_op.empty()) return;
  out << headings[static_cast<std::size_t>(change)] << '\n';
  const std::size_t shown = verbose ? SIZE_MAX : change >= Change::gone ? 0 : 3;
  for (auto& [run, cases] : by_op) {
    if (change == Change::grew)
      std::ranges::stable_sort(cases, std::greater(),
                               [](const ChangedCase* changed) { return changed->after->noise; });
    out << printable(
        text("  {}  {}  {} case{}\n", run.first, run.second, cases.size(), cases.size() == 1 ? "" : "s"));
    for (std::size_t i = 0; i < std::min(shown, cases.size()); ++i)
      out << printable(
          text("    {}  {}  {}\n", either(*cases[i]).dtype, either(*cases[i]).sample, detail(*cases[i])));
  }
  out << '\n';
}

}  // namespace

Diff diff_reports(const Report& before, const Report& after) {
  Diff diff{.context = differences(all_fields(before), all_fields(after))};
  if (before.seed != after.seed)
    diff.context.emplace_back("the seeds differ, so samples of one name have other values");
  if (!before.partial.empty()) diff.context.push_back("the first is partial: " + before.partial);
  if (!after.partial.empty()) diff.context.push_back("the second is partial: " + after.partial);
  std::unordered_map<std::string, const Result*> earlier;
  for (const Result& result : before.results) earlier.emplace(case_key(result), &result);
  for (const Result& result : after.results) {
    const auto found = earlier.extract(case_key(result));
    if (!found) {
      diff.cases.push_back(
          {.change = result.status == Status::fail ? Change::broke : Change::added, .after = &result});
      continue;
    }
    ++diff.in_both;
    if (const std::optional<Change> change = change_of(*found.mapped(), result))
      diff.cases.push_back({.change = *change, .before = found.mapped(), .after = &result});
  }
  for (const Result& result : before.results) {
    if (!earlier.empty() && earlier.contains(case_key(result)))
      diff.cases.push_back({.change = Change::gone, .before = &result});
  }
  return diff;
}

void write_diff(const Diff& diff, bool verbose, std::ostream& out) {
  for (const std::string& line : diff.context) out << printable(line) << '\n';
  if (!diff.context.empty()) out << '\n';
  std::vector<std::string> counts;
  for (std::size_t i = 0; i < change_names.size(); ++i) {
    const auto change = static_cast<Change>(i);
    write_section(diff, change, verbose, out);
    counts.push_back(
        text("{} {}", std::ranges::count(diff.cases, change, &ChangedCase::change), change_names[i]));
  }
  out << text("{} cases in both: {}\n", diff.in_both, join(counts, ", "));
}

void write_diff_json(const Diff& diff, std::ostream& out) {
  Json json = {{"format", 1}, {"context", diff.context}, {"in_both", diff.in_both}};
  for (const std::string_view change : change_names) json[std::string(change)] = Json::array();
  for (const ChangedCase& changed : diff.cases) {
    const Result& named = either(changed);
    Json row = {{"op", named.op},
                {"backend", named.backend},
                {"dtype", named.dtype},
                {"sample", named.sample},
                {"message", detail(changed)}};
    for (const auto& [key, result] : {std::pair{"before", changed.before}, {"after", changed.after}}) {
      if (result == nullptr) continue;
      row[key] = {{"status", name(result->status)}};
      if (result->noise) row[key]["noise"] = *result->noise;
    }
    json[std::string(change_names[static_cast<std::size_t>(changed.change)])].push_back(std::move(row));
  }
  out << dump(json) << '\n';
}

}  // namespace crossref::inline reports
