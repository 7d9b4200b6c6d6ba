// JUnit XML: a suite for each op and backend, and a test for each case. As in pytest, an expected failure is
// a skipped test, and an unexpected success a failed one.
#include <algorithm>

#include "reference/text.h"
#include "reports/render.h"

namespace crossref {
namespace {

/// The length of the character at the front, or 0 if it is not UTF-8 or XML 1.0 forbids it.
std::size_t character_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  if (lead < 0x80) return lead >= 0x20 ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || rest.size() < length) return 0;
  uint32_t code = lead & (0xffU >> (length + 1));
  for (const char next : rest.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0x80;
  const bool forbidden =
      (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < least || forbidden ? 0 : length;
}

std::string escaped(std::string_view plain) {
  std::string xml;
  while (!plain.empty()) {
    std::size_t length = character_length(plain);
    if (std::string_view("<>&\"'\n\r\t").find(plain[0]) != std::string_view::npos) {
      xml += text("&#{};", static_cast<int>(plain[0]));
    } else {
      xml += length > 0 ? plain.substr(0, length) : "\xef\xbf\xbd";
    }
    plain.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return xml;
}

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
      return text(R"(<skipped message="{}"/>)", escaped(result.note));
    case Status::xfail:
      return text(R"(<skipped type="xfail" message="expected failure: {}"/>)", escaped(failures[0].excuse));
    case Status::xpass:
      return text(R"(<failure type="xpass" message="{0}">{0}</failure>)", escaped(result.note));
    case Status::fail:
      break;
  }
  const Failure& first = *std::ranges::find(failures, "", &Failure::excuse);
  return text(R"(<failure type="{}" message="{}">{}</failure>)", name(first.check),
              escaped(first_line(first.message)), escaped(describe_failures(result)));
}

}  // namespace

void write_junit(const Report& report, std::ostream& out) {
  out << text("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"crossref\" {}>\n",
              totals(count(report)));
  for (const OpSummary& summary : summarize(report)) {
    const std::string suite = escaped(text("{}/{}", summary.run->op, summary.run->backend));
    double seconds = 0;
    for (const Result* result : summary.results) seconds += result->seconds;
    out << text("<testsuite name=\"{}\" {} time=\"{:.3f}\">\n", suite, totals(summary.counts), seconds);
    for (const Result* result : summary.results) {
      out << text("<testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", suite,
                  escaped(text("{}/{}", result->dtype, result->sample)), result->seconds, outcome(*result));
    }
    out << "</testsuite>\n";
  }
  out << "</testsuites>\n";
}

}  // namespace crossref
