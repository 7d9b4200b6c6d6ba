// JUnit XML: a suite for each op and backend, and a test for each case. As in pytest, an expected failure is
// a skipped test, and an unexpected success a failed one. In a report that would be too large for a CI
// server, the cases of one dtype and status share a test.
#include <algorithm>
#include <map>
#include <sstream>

#include "base/text.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/coverage.h"
#include "reports/analysis/digest.h"
#include "reports/analysis/gaps.h"
#include "reports/analysis/model_digest.h"
#include "reports/render/markup.h"
#include "reports/render/render.h"

namespace crossref::inline reports {
namespace {

std::string totals(const Counts& counts) {
  return text(R"(tests="{}" failures="{}" errors="0" skipped="{}")", counts.total(),
              counts[Status::fail] + counts[Status::xpass], counts[Status::skip] + counts[Status::xfail]);
}

std::string outcome(const Result& result) {
  const std::vector<Failure>& failures = result.findings.failures;
  switch (result.status) {
    case Status::pass:
      return "";
    case Status::skip:
      return text(R"(<skipped message="{}"/>)", xml_text(result.note));
    case Status::xfail:
      return text(R"(<skipped type="xfail" message="expected failure: {}"/>)", xml_text(failures[0].excuse));
    case Status::xpass:
      return text(R"(<failure type="xpass" message="{0}">{0}</failure>)", xml_text(result.note));
    case Status::fail:
      break;
  }
  const Failure& first = *std::ranges::find(failures, "", &Failure::excuse);
  return text(R"(<failure type="{}" message="{}">{}</failure>)", name(first.check),
              xml_text(first_line(first.message)), xml_text(describe_failures(result)));
}

/// Adds a failed test for each problem that belongs to the run as a whole and not to one case.
std::vector<std::string> failures_of_run(const Report& report, Reader reader) {
  std::vector<std::string> tests;
  const auto add = [&](const std::string& title, std::string_view type, const std::string& message) {
    tests.push_back(
        text(R"(<testcase classname="crossref" name="{}"><failure type="{}" message="{}"/></testcase>)",
             title, type, xml_text(message)));
  };
  if (!report.partial.empty()) add("the run is whole", "partial", describe_extent(report));
  for (const Gap& gap : find_gaps(report, reader))
    add(text("enough is checked ({})", tests.size() + 1), "unchecked", gap.message);
  if (const int status = report.model ? exit_status(report) : 0; status != 0) {
    // A CI server shows a failure's text, so the culprits are there.
    std::ostringstream details;
    write_model_terminal(report, {.reader = reader}, details);
    const ModelReport& model = *report.model;
    tests.push_back(text(
        R"(<testcase classname="crossref" name="the model"><failure type="{}" message="{}">{}</failure></testcase>)",
        status == 1 ? "model" : "unchecked",
        xml_text(model.culprits.empty() ? describe_model_verdict(report)
                                        : "culprit: " + culprit_headline(model, fold_culprits(model)[0])),
        xml_text(details.str())));
  }
  return tests;
}

std::string notes(const OpRun& run, const std::vector<Omission>& omissions) {
  std::string lines;
  for (const Omission& omission : omissions) {
    if (omission.ops.empty() || std::ranges::count(omission.ops, run.op) > 0)
      lines += text("Not covered: {}\n", omission.message);
  }
  return lines;
}

/// GitLab reads no file of 30 MB or more.
constexpr std::size_t most_junit_bytes = 25'000'000;

std::string test_of(const std::string& suite, const std::string& title, double seconds,
                    const Result& result) {
  return text("<testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", suite,
              xml_text(title), seconds, outcome(result));
}

struct Suite {
  const OpRun* run = nullptr;
  std::string name;
  std::string tests;
  Counts counts;
  double seconds = 0;
};

Suite suite_of(const OpSummary& summary, bool groups) {
  Suite suite{.run = summary.run, .name = xml_text(text("{}/{}", summary.run->op, summary.run->backend))};
  std::map<std::pair<std::string, Status>, std::vector<const Result*>> alike;
  for (const Result* result : summary.results) {
    suite.seconds += result->seconds;
    if (groups) {
      alike[{result->dtype, result->status}].push_back(result);
    } else {
      suite.tests +=
          test_of(suite.name, text("{}/{}", result->dtype, result->sample), result->seconds, *result);
    }
  }
  if (!groups) suite.counts = summary.counts;
  for (const auto& [kind, results] : alike) {
    double seconds = 0;
    for (const Result* result : results) seconds += result->seconds;
    // The name holds no count, so that a server can follow the test from run to run.
    std::string test =
        test_of(suite.name, text("{}/({})", kind.first, name(kind.second)), seconds, *results[0]);
    test.insert(test.rfind("</testcase>"), text("<system-out>{} case(s). The first is {}</system-out>",
                                                results.size(), xml_text(results[0]->sample)));
    suite.tests += test;
    ++suite.counts.by_status[static_cast<std::size_t>(kind.second)];
  }
  return suite;
}

std::vector<Suite> suites_of(const Report& report) {
  const std::vector<OpSummary> summaries = summarize(report);
  std::vector<Suite> suites;
  std::size_t bytes = 0;
  for (const OpSummary& summary : summaries) {
    bytes += suites.emplace_back(suite_of(summary, /*groups=*/false)).tests.size();
    if (bytes > most_junit_bytes) break;
  }
  if (bytes <= most_junit_bytes) return suites;
  suites.clear();
  for (const OpSummary& summary : summaries) suites.push_back(suite_of(summary, /*groups=*/true));
  return suites;
}

}  // namespace

void write_junit(const Report& report, std::ostream& out, Reader reader) {
  const std::vector<std::string> tests = failures_of_run(report, reader);
  Counts of_run;
  of_run.by_status[static_cast<std::size_t>(Status::fail)] = std::ssize(tests);
  const std::vector<Suite> suites = suites_of(report);
  Counts counts = of_run;
  for (const Suite& suite : suites) {
    for (std::size_t status = 0; status < counts.by_status.size(); ++status)
      counts.by_status[status] += suite.counts.by_status[status];
  }
  out << text("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"crossref\" {}>\n",
              totals(counts));
  if (of_run.total() > 0)
    out << text("<testsuite name=\"crossref\" {}>{}</testsuite>\n", totals(of_run), join(tests, ""));
  const std::vector<Omission> omissions = find_omissions(report, reader);
  const std::string rounding = describe_rounding(report, reader);
  for (const Suite& suite : suites) {
    out << text("<testsuite name=\"{}\" {} time=\"{:.3f}\">\n", suite.name, totals(suite.counts),
                suite.seconds)
        << suite.tests;
    if (const std::string lines = notes(*suite.run, omissions) + rounding;
        !lines.empty() && is_users(*suite.run))
      out << text("<system-out>{}</system-out>\n", xml_text(lines));
    out << "</testsuite>\n";
  }
  out << "</testsuites>\n";
}

}  // namespace crossref::inline reports
