#include <algorithm>

#include "reference/text.h"
#include "reports/digest.h"
#include "reports/pattern.h"
#include "reports/render.h"
#include "reports/shell.h"
#include "reports/terminal_text.h"

namespace crossref {
namespace {

constexpr int shown_for_each_check = 3;
constexpr std::size_t shown_reasons = 8;

class Terminal {
 public:
  Terminal(const TerminalStyle& style, std::ostream& out) : style_(style), out_(out) {}

  void failures(const OpSummary& summary) {
    std::map<std::string, std::vector<const Result*>> refusals;
    std::map<std::string, int64_t> by_checks;
    std::map<std::string, int64_t> unexpected_successes;
    for (const Result* result : summary.results) {
      if (result->status == Status::xpass) ++unexpected_successes[result->note];
      if (result->status == Status::xfail && style_.verbose) print(*result);
      if (result->status != Status::fail) continue;
      if (!result->refusal.empty() && result->findings.failures.size() == 1) {
        refusals[message_pattern(result->refusal)].push_back(result);
      } else if (++by_checks[failed_checks(*result)] <= shown_for_each_check || style_.verbose) {
        print(*result);
      }
    }
    const OpRun& run = *summary.run;
    for (const auto& [checks, cases] : by_checks) {
      if (cases <= shown_for_each_check || style_.verbose) continue;
      out_ << printable(text("... and {} more of {} on {} fail {}; --verbose prints them\n\n",
                             cases - shown_for_each_check, run.op, run.backend, checks));
    }
    for (const auto& [pattern, results] : refusals) {
      for (std::size_t i = 0; i + 1 < results.size() && style_.verbose; ++i) print(*results[i + 1]);
      print(*results[0],
            text("  {} this message. If the op is meant to refuse such input, add: --refuses {}\n",
                 results.size() == 1 ? "1 case has" : text("{} cases have", results.size()),
                 shell_word(pattern)));
    }
    for (const auto& [note, cases] : unexpected_successes) {
      out_ << text("{}  {}  {}  {} case{}\n  {}\n\n", painted(Status::xpass, 0), printable(run.op),
                   printable(run.backend), cases, cases == 1 ? "" : "s", printable(indented(note, "  ")));
    }
  }

  void table(const std::vector<OpSummary>& summaries) {
    std::size_t op_width = 2;
    std::size_t backend_width = 7;
    for (const OpSummary& summary : summaries) {
      op_width = std::max(op_width, summary.run->op.size());
      backend_width = std::max(backend_width, summary.run->backend.size());
    }
    const auto row = [&](auto op, auto backend, auto status, auto... rest) {
      out_ << text("{:{}}  {:{}}  {} {:>6} {:>5} {:>5} {:>5} {:>5}  {}\n", op, op_width, backend,
                   backend_width, status, rest...);
    };
    row("op", "backend", "status", "pass", "fail", "xfail", "xpass", "skip", "reference");
    for (const OpSummary& summary : summaries) {
      const OpRun& run = *summary.run;
      const Counts& counts = summary.counts;
      std::string reference = summary.reference();
      if (!run.like.empty()) reference += text(", like {}", run.like);
      if (!run.pairing.empty()) reference += text(" with {}", run.pairing);
      if (run.dropped > 0)
        reference += text(" ({} samples dropped: they need an argument that the op lacks)", run.dropped);
      if (const std::string why = why_skipped(summary); !why.empty()) reference += "; skipped: " + why;
      row(printable(run.op), printable(run.backend), painted(counts.worst(), 6), counts[Status::pass],
          counts[Status::fail], counts[Status::xfail], counts[Status::xpass], counts[Status::skip],
          printable(reference));
    }
  }

  void reasons(std::string_view heading, const std::map<std::string, int64_t>& counts) {
    if (counts.empty()) return;
    std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
    std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
    const std::size_t shown = style_.verbose ? sorted.size() : std::min(sorted.size(), shown_reasons);
    out_ << '\n' << heading << '\n';
    for (std::size_t i = 0; i < shown; ++i) {
      out_ << text("{:>7}  {}\n", sorted[i].second, printable(first_line(sorted[i].first)));
    }
    if (shown < sorted.size())
      out_ << text("         and {} more reasons; --verbose prints them\n", sorted.size() - shown);
  }

 private:
  static std::string failed_checks(const Result& result) {
    std::vector<std::string> names;
    for (const Failure& failure : result.findings.failures) {
      if (failure.excuse.empty() && std::ranges::count(names, name(failure.check)) == 0)
        names.emplace_back(name(failure.check));
    }
    return join(names, ", ");
  }

  /// What needs action is in capitals.
  [[nodiscard]] std::string painted(Status status, int width) const {
    constexpr std::array<std::string_view, 5> words = {"skip", "pass", "xfail", "XPASS", "FAIL"};
    constexpr std::array<std::string_view, 5> colours = {"2", "32", "33", "1;35", "1;31"};
    const auto index = static_cast<std::size_t>(status);
    const std::string word = text("{:{}}", words[index], width);
    return style_.colour ? text("\x1b[{}m{}\x1b[0m", colours[index], word) : word;
  }

  void print(const Result& result, const std::string& advice = "") {
    out_ << painted(result.status, 0)
         << printable(text("  {}  {}  {}  {}\n{}{}\n", result.op, result.backend, result.dtype, result.sample,
                           describe_failures(result), advice));
  }

  const TerminalStyle& style_;
  std::ostream& out_;
};

}  // namespace

void write_terminal(const Report& report, const TerminalStyle& style, std::ostream& out) {
  Terminal terminal(style, out);
  const std::vector<OpSummary> summaries = summarize(report);
  for (const OpSummary& summary : summaries) terminal.failures(summary);
  terminal.table(summaries);

  std::map<std::string, int64_t> skipped_cases;
  std::map<std::string, int64_t> skipped_checks;
  for (const Result& result : report.results) {
    if (result.status == Status::skip) {
      ++skipped_cases[result.note];
    } else {
      for (const SkippedCheck& skip : result.findings.skips)
        ++skipped_checks[text("{}: {}", name(skip.check), skip.reason)];
    }
  }
  terminal.reasons("Skipped cases", skipped_cases);
  terminal.reasons("Checks that could not run on the other cases", skipped_checks);

  out << '\n' << describe_counts(count(report)) << '\n';
  if (const std::string extent = describe_extent(report); !extent.empty()) out << printable(extent) << '\n';
  if (!style.replay_all.empty()) out << text("To run every failure again: {}\n", printable(style.replay_all));
}

}  // namespace crossref
