// JUnit XML: a suite for each op and backend, and a test for each case. As in pytest, an expected failure is
// a skipped test, and an unexpected success a failed one.
#include <algorithm>

#include "reference/text.h"
#include "reports/digest.h"
#include "reports/markup.h"
#include "reports/render.h"

namespace crossref {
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

}  // namespace

void write_junit(const Report& report, std::ostream& out) {
  Counts counts = count(report);
  if (!report.partial.empty()) counts.add(Status::fail);
  out << text("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"crossref\" {}>\n",
              totals(counts));
  if (!report.partial.empty()) {
    out << text(
        R"(<testsuite name="crossref" tests="1" failures="1" errors="0" skipped="0">)"
        R"(<testcase classname="crossref" name="the run is whole"><failure type="partial" message="{}"/>)"
        "</testcase></testsuite>\n",
        xml_text(describe_extent(report)));
  }
  for (const OpSummary& summary : summarize(report)) {
    const std::string suite = xml_text(text("{}/{}", summary.run->op, summary.run->backend));
    double seconds = 0;
    for (const Result* result : summary.results) seconds += result->seconds;
    out << text("<testsuite name=\"{}\" {} time=\"{:.3f}\">\n", suite, totals(summary.counts), seconds);
    for (const Result* result : summary.results) {
      out << text("<testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", suite,
                  xml_text(text("{}/{}", result->dtype, result->sample)), result->seconds, outcome(*result));
    }
    out << "</testsuite>\n";
  }
  out << "</testsuites>\n";
}

}  // namespace crossref
