#include "reports/render/terminal_causes.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/text.h"
#include "reports/analysis/causes.h"
#include "reports/render/terminal_text.h"

namespace crossref::inline reports {
namespace {

/// The levels of detail, from the longest to the shortest.
enum class Detail : uint8_t { full, brief, line };

std::string first_lines(const std::string& words, std::size_t most) {
  std::istringstream all(words);
  std::vector<std::string> lines;
  for (std::string line; lines.size() < most && std::getline(all, line);) lines.push_back(line);
  return join(lines, "\n");
}

/// The example's other failures, and then the checks that only other cases of the cause fail.
std::string other_checks(const CaseGroup& group, Check main) {
  constexpr std::size_t most_shown = 3;
  std::string lines;
  std::set<Check> shown = {main};
  for (const Failure& failure : group.example().findings.failures) {
    if (failure.excuse.empty() && shown.size() < most_shown && shown.insert(failure.check).second)
      lines += text("  {}: {}\n", name(failure.check), first_line(failure.message));
  }
  std::map<Check, int64_t> counts;
  for (const Result* row : group.cases) {
    std::set<Check> failed;
    for (const Failure& failure : row->findings.failures) {
      if (failure.excuse.empty() && !shown.contains(failure.check)) failed.insert(failure.check);
    }
    for (const Check check : failed) ++counts[check];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [check, cases] : counts)
    parts.push_back(text("{} in {}", name(check), counted(cases, "case")));
  return parts.empty() ? lines : lines + text("  also fails: {}\n", join(parts, ", "));
}

std::string describe(const Diagnosis& cause, Detail detail) {
  const Result& example = cause.group.example();
  const Failure& failure = main_failure(example);
  const std::string title =
      text("  {}  {}  {}  {}", example.op, example.backend, example.dtype, example.sample);
  if (detail == Detail::line) {
    return text("{}  {}: {}\n{}", first_line(title), name(failure.check), first_line(failure.message),
                describe_advice(cause));
  }
  // The simulator's message and a crashed process's output need more lines than a list of the worst elements.
  const std::size_t lines = detail == Detail::full ? (failure.map ? 3 : 6) : 2;
  std::string words = text("{}\n{}  {}: {}\n", title, describe_advice(cause), name(failure.check),
                           indented(first_lines(failure.message, lines), "    "));
  if (detail == Detail::full) words += other_checks(cause.group, failure.check);
  if (example.flaky) words += "  flaky: the failure did not repeat\n";
  if (!example.note.empty()) words += text("  note: {}\n", first_line(example.note));
  if (!example.replay.empty()) words += text("  replay: {}\n", example.replay);
  return detail == Detail::full ? words + "\n" : words;
}

}  // namespace

std::string describe_advice(const Diagnosis& cause) {
  constexpr std::size_t most_refusals = 3;
  std::string lines = cause.summary.empty() ? "" : text("  {}\n", cause.summary);
  for (std::size_t i = 0; i < std::min(cause.refusals.size(), most_refusals); ++i)
    lines += text("  {}\n", cause.refusals[i]);
  return lines;
}

std::string describe_causes(std::span<const Diagnosis* const> causes, int64_t room,
                            const std::string& heading, Reader reader) {
  constexpr std::size_t most_causes = 12;
  std::vector<Detail> details(std::min(causes.size(), most_causes), Detail::full);
  const auto all = [&] {
    std::string lines;
    for (std::size_t i = 0; i < details.size(); ++i)
      lines += heading + printable(describe(*causes[i], details[i]));
    if (details.size() < causes.size()) {
      lines += text("... and {}, which {}\n",
                    counted(static_cast<int64_t>(causes.size() - details.size()), "more cause"),
                    reader == Reader::python ? "the report's `failures` has" : "--verbose prints");
    }
    return lines.ends_with("\n\n") ? lines : lines + "\n";
  };
  const auto is_too_long = [&] { return std::ranges::count(all(), '\n') > room; };
  for (std::size_t i = details.size(); i-- > 0 && is_too_long();) details[i] = Detail::brief;
  for (std::size_t i = details.size(); i-- > 1 && is_too_long();) details[i] = Detail::line;
  while (details.size() > 1 && is_too_long()) details.pop_back();
  return all();
}

}  // namespace crossref::inline reports
