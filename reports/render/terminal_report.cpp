#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "reports/analysis/causes.h"
#include "reports/analysis/coverage.h"
#include "reports/analysis/gaps.h"
#include "reports/render/render.h"
#include "reports/render/terminal_causes.h"
#include "reports/render/terminal_text.h"

namespace crossref::inline reports {
namespace {

/// The most lines in a report on one kernel, including the lines that Python puts around it.
constexpr int64_t most_lines = 25;
constexpr int64_t lines_of_python = 4;
constexpr std::size_t omissions_beside_failures = 3;
constexpr std::size_t shown_reasons = 8;

class Terminal {
 public:
  Terminal(const TerminalStyle& style, std::ostream& out) : style_(style), out_(out) {}

  /// `room` is the number of lines for each kernel.
  void failures(const std::vector<Diagnosis>& all, int64_t room) {
    std::map<std::pair<std::string, std::string_view>, std::vector<const Diagnosis*>> by_kernel;
    for (const Diagnosis& cause : all)
      by_kernel[{kernel_of(cause.group.example().op), cause.group.backend}].push_back(&cause);
    for (const auto& [kernel, causes] : by_kernel) {
      if (!style_.verbose) {
        out_ << describe_causes(causes, room, painted(Status::fail, 0), style_.reader);
        continue;
      }
      for (const Diagnosis* cause : causes) {
        for (const Result* result : cause->group.cases)
          print(*result, result == &cause->group.example() ? describe_advice(*cause) : "");
      }
    }
  }

  void expectations(const OpSummary& summary) {
    std::map<std::string, int64_t> unexpected_successes;
    for (const Result* result : summary.results) {
      if (result->status == Status::xpass) ++unexpected_successes[result->note];
      if (result->status == Status::xfail && style_.verbose) print(*result);
    }
    const OpRun& run = *summary.run;
    for (const auto& [note, cases] : unexpected_successes) {
      out_ << text("{}  {}  {}  {} case{}\n  {}\n\n", painted(Status::xpass, 0), printable(run.op),
                   printable(run.backend), cases, cases == 1 ? "" : "s", printable(indented(note, "  ")));
    }
  }

  void table(const std::vector<OpSummary>& summaries, const std::vector<Gap>& gaps) {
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
      const bool has_gap = (counts.worst() == Status::pass || counts.worst() == Status::xfail) &&
                           std::ranges::any_of(gaps, [&](const Gap& gap) {
                             return gap.op == run.op && gap.backend == run.backend;
                           });
      row(printable(run.op), printable(run.backend),
          has_gap ? painted("GAP", "1;33", 6) : painted(counts.worst(), 6), counts[Status::pass],
          counts[Status::fail], counts[Status::xfail], counts[Status::xpass], counts[Status::skip],
          printable(reference));
    }
  }

  void skips(const std::vector<OpSummary>& summaries) {
    std::map<std::string, int64_t> cases;
    std::map<std::string, int64_t> checks;
    for (const OpSummary& summary : summaries) {
      // The last lines say if a user's op has no backward pass.
      const bool omits_gradients = is_users(*summary.run);
      for (const Result* result : summary.results) {
        if (result->status == Status::skip) {
          ++cases[result->note];
          continue;
        }
        for (const SkippedCheck& skip : result->findings.skips) {
          if (!omits_gradients || skip.kind != Skip::no_backward_pass)
            ++checks[text("{}: {}", name(skip.check), skip.reason)];
        }
      }
    }
    reasons("Skipped cases", cases);
    reasons("Checks that could not run on the other cases", checks);
  }

  void allowances(const Report& report) {
    std::map<std::string, int64_t> uses;
    for (const Result& result : report.results) {
      for (const std::string& used : result.findings.allowances) {
        // A report of a later release may name one that this release does not know.
        const auto known = std::ranges::find(all_allowances(), used, &AllowanceInfo::name);
        ++uses[known == all_allowances().end() ? used : text("{}: {}", used, known->reason)];
      }
    }
    reasons("Cases that used an allowance", uses);
  }

  void omissions(const std::vector<Omission>& all, bool has_failures) {
    const std::size_t most = style_.verbose ? all.size()
                             : has_failures ? omissions_beside_failures
                                            : 2 * shown_reasons;
    for (std::size_t i = 0; i < std::min(all.size(), most); ++i) {
      const bool is_loud = style_.colour && all[i].kind == Omission::Kind::shared_nan;
      const std::string words = printable(first_line(all[i].message));
      out_ << text("Not covered: {}{}\n", is_loud ? text("\x1b[1;33m{}\x1b[0m", words) : words,
                   i + 1 == most && most < all.size() ? text("; and {} more", all.size() - most) : "");
    }
  }

 private:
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
      out_ << text("         and {} more reasons, which {}\n", sorted.size() - shown,
                   style_.reader == Reader::python ? "the report's `results` has" : "--verbose prints");
  }

  /// A status that needs action is printed in capitals.
  [[nodiscard]] std::string painted(Status status, int width) const {
    constexpr std::array<std::string_view, 5> words = {"skip", "pass", "xfail", "XPASS", "FAIL"};
    constexpr std::array<std::string_view, 5> colours = {"2", "32", "33", "1;35", "1;31"};
    const auto index = static_cast<std::size_t>(status);
    return painted(words[index], colours[index], width);
  }

  [[nodiscard]] std::string painted(std::string_view status, std::string_view colour, int width) const {
    const std::string word = text("{:{}}", status, width);
    return style_.colour ? text("\x1b[{}m{}\x1b[0m", colour, word) : word;
  }

  void print(const Result& result, const std::string& advice = "") {
    out_ << painted(result.status, 0)
         << printable(text("  {}  {}  {}  {}\n{}{}\n", result.op, result.backend, result.dtype, result.sample,
                           advice, describe_failures(result)));
  }

  const TerminalStyle& style_;
  std::ostream& out_;
};

}  // namespace

void write_terminal(const Report& report, const TerminalStyle& style, std::ostream& out) {
  const std::vector<OpSummary> summaries = summarize(report);
  const std::vector<Diagnosis> causes = diagnose(report, style.reader);

  std::ostringstream totals;
  Terminal end(style, totals);
  // Failures come first, and the table counts the skips.
  if (causes.empty() || style.verbose) {
    end.skips(summaries);
    if (style.verbose) end.allowances(report);
    totals << '\n';
  }
  totals << describe_counts(count(report)) << '\n';
  if (const std::string extent = describe_extent(report); !extent.empty())
    totals << printable(extent) << '\n';
  if (const std::string rounding = describe_rounding(report, style.reader); !rounding.empty())
    totals << printable(rounding) << '\n';
  end.omissions(find_omissions(report, style.reader), !causes.empty());
  if (!style.replay_all.empty())
    totals << text("To run every failure again: {}\n", printable(style.replay_all));

  constexpr int64_t lines_of_table = 2;
  Terminal terminal(style, out);
  terminal.failures(causes,
                    most_lines - lines_of_python - lines_of_table - std::ranges::count(totals.view(), '\n'));
  for (const OpSummary& summary : summaries) terminal.expectations(summary);
  terminal.table(summaries, find_gaps(report));
  out << totals.view();
}

}  // namespace crossref::inline reports
