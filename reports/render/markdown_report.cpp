// The summary for a pull request. All text from a user or a kernel is formatted as code.
#include <sstream>

#include "base/text.h"
#include "reports/analysis/causes.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/coverage.h"
#include "reports/analysis/gaps.h"
#include "reports/analysis/model_digest.h"
#include "reports/render/markup.h"
#include "reports/render/render.h"
#include "reports/render/terminal_causes.h"

namespace crossref::inline reports {
namespace {

// These limits keep the summary under the 65,536 characters that GitHub allows in a comment.
constexpr std::size_t most_rows = 25;
constexpr std::size_t most_in_full = 5;
constexpr std::size_t longest_cell = 200;
constexpr std::size_t longest_block = 2000;

std::string cut(const std::string& words, std::size_t most) {
  return words.size() <= most ? words : words.substr(0, most) + "...";
}

std::string cell(const std::string& words) {
  return markdown_code(cut(words, longest_cell), /*in_table=*/true);
}

std::string more_rows(std::size_t all) {
  return all > most_rows ? text("\nAnd {} more.\n", all - most_rows) : "";
}

std::string failure_table(const std::vector<Diagnosis>& groups) {
  if (groups.empty()) return "";
  std::string lines =
      "\n### Failures\n\n| Op | Backend | Check | When | Dtypes | For example "
      "|\n|---|---|---|---|---|---|\n";
  for (std::size_t i = 0; i < std::min(groups.size(), most_rows); ++i) {
    const CaseGroup& group = groups[i].group;
    const Failure& failure = main_failure(group.example());
    lines += text("| {} | {} | {}{} | {} | {} | {} |\n", cell(some_of(group.ops, 2)), cell(group.backend),
                  name(failure.check), group.example().flaky ? " (flaky)" : "",
                  cell(groups[i].summary.empty() ? group.example().note : groups[i].summary),
                  cell(some_of(group.dtypes, 3)), cell(first_line(failure.message)));
  }
  lines += more_rows(groups.size());
  for (std::size_t i = 0; i < std::min(groups.size(), most_in_full); ++i) {
    const Result& result = groups[i].group.example();
    const std::string words = text("{}  {}  {}  {}\n{}{}", result.op, result.backend, result.dtype,
                                   result.sample, describe_advice(groups[i]), describe_failures(result));
    lines += text("\n<details><summary>A case of row {}</summary>\n\n{}\n</details>\n", i + 1,
                  markdown_block(cut(words, longest_block)));
  }
  return lines;
}

std::string success_table(const std::vector<CaseGroup>& groups) {
  if (groups.empty()) return "";
  std::string lines = "\n### Unexpected successes\n\n| Op | Backend | Cases | Entry |\n|---|---|--:|---|\n";
  for (std::size_t i = 0; i < std::min(groups.size(), most_rows); ++i) {
    const CaseGroup& group = groups[i];
    lines += text("| {} | {} | {} | {} |\n", cell(some_of(group.ops, 2)), cell(group.backend),
                  group.cases.size(), cell(group.example().note));
  }
  return lines + more_rows(groups.size());
}

std::string culprit_table(const ModelReport& model) {
  if (model.culprits.empty() || model.ranked) return "";
  const std::vector<Fold> folds = fold_culprits(model);
  std::string lines = "\n### Culprits\n\n| Where | When | Check | Source |\n|---|---|---|---|\n";
  const auto cell_if_any = [](const std::string& words) { return words.empty() ? "" : cell(words); };
  for (std::size_t i = 0; i < std::min(folds.size(), most_rows); ++i) {
    const Culprit& first = model.culprits[folds[i].members[0]];
    // The end of a source line says more than its folders.
    const std::size_t folders = first.source.rfind('/', first.source.find(':'));
    lines += text("| {} | {} | {} | {} |\n", cell(culprit_headline(model, folds[i])),
                  describe_occasion(model, first), cell(first.check),
                  cell_if_any(first.source.substr(folders == std::string::npos ? 0 : folders + 1)));
  }
  return lines + more_rows(folds.size());
}

/// The terminal's report is short already, so it serves for the details.
std::string model_summary(const Report& report, Reader reader) {
  std::ostringstream details;
  write_model_terminal(report, {.reader = reader}, details);
  const std::string table = culprit_table(*report.model);
  return text("{}\n{}\n<details{}><summary>The report</summary>\n\n{}\n</details>\n",
              describe_model_verdict(report), table, table.empty() ? " open" : "",
              markdown_block(cut(details.str(), most_in_full * longest_block)));
}

/// Lists the messages of gaps or of omissions.
std::string message_list(std::string_view title, const auto& items) {
  constexpr std::size_t most_items = 12;
  constexpr std::size_t longest_item = 400;
  std::string lines = items.empty() ? "" : text("\n### {}\n\n", title);
  for (std::size_t i = 0; i < std::min(items.size(), most_items); ++i)
    lines += text("- {}\n", markdown_code(cut(items[i].message, longest_item)));
  return items.size() > most_items ? lines + text("- And {} more.\n", items.size() - most_items) : lines;
}

}  // namespace

void write_markdown(const Report& report, std::ostream& out, Reader reader) {
  const std::vector<Diagnosis> failures = diagnose(report, reader);
  const std::vector<CaseGroup> successes = group_cases(report, Status::xpass);
  out << text("## crossref: {}\n\n", headline(report, failures.size(), successes.size()));
  if (report.model) {
    out << model_summary(report, reader) << success_table(successes);
    return;
  }
  out << describe_counts(count(report)) << '\n';
  if (!report.partial.empty()) {
    out << text("\n**This report is partial:** {}\n", cell(report.partial));
  } else if (report.shard) {
    out << text("\n{}\n", describe_extent(report));
  }
  out << failure_table(failures) << success_table(successes)
      << message_list("Unchecked", find_gaps(report, reader));
  if (const std::string rounding = describe_rounding(report, reader); !rounding.empty())
    out << '\n' << rounding << '\n';
  out << message_list("Not covered", find_omissions(report, reader));
}

}  // namespace crossref::inline reports
