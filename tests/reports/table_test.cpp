#include "reports/tables/table.h"

#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "base/input_error.h"
#include "base/shell.h"
#include "base/text.h"
#include "reports/analysis/conclusion.h"
#include "reports/render/render.h"

namespace crossref::table_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum Status;

Result result(const std::string& dtype, const std::string& sample, std::optional<Check> failed) {
  Result result{.op = "aten::gelu", .backend = "cpu", .dtype = dtype, .sample = sample};
  if (failed) result.findings.fail(*failed, "off by a lot", 20);
  result.findings.pass(Check::element);
  return result;
}

/// A whole run in which one case fails `element`.
Report run() {
  return {.env = {{"torch", "2.14.1"}},
          .backends = {{"cpu", {{"gpu_arch", "sm_90"}}}},
          .ops = {{.op = "aten::gelu", .backend = "cpu", .all_samples = true}},
          .results = {result("float32", "huge/3", Check::element), result("float32", "size/3", {}),
                      result("float16", "huge/3", {})}};
}

std::vector<Entry> table(const std::string& fields, const std::string& backend = "cpu") {
  return parse_table(
      text(R"({{"format": 1, "backend": "{}", "expect": [{{"op": "aten::gelu", "reason": "why", {}}}]}})",
           backend, fields),
      "t.json");
}

std::vector<Status> statuses(const std::vector<Entry>& entries, Report report = run()) {
  apply_tables(entries, report);
  std::vector<Status> all;
  all.reserve(report.results.size());
  for (const Result& each : report.results) all.push_back(each.status);
  return all;
}

Status first(const std::string& limit) { return statuses(table(R"("check": "element", )" + limit))[0]; }

TEST(Table, JudgesEachOpOfAListOnItsOwn) {
  const auto listing = [](const std::string& ops) {
    return parse_table(
        text(
            R"({{"format": 1, "backend": "cpu", "expect": [{{"op": {}, "check": "element", "reason": "why"}}]}})",
            ops),
        "t.json");
  };
  Report two_ops = run();
  two_ops.ops.push_back({.op = "aten::silu", .backend = "cpu", .all_samples = true});
  two_ops.results[2].op = "aten::silu";
  EXPECT_THAT(statuses(listing(R"(["gelu", "silu"])"), two_ops), ElementsAre(xfail, pass, xpass));
  EXPECT_THROW(listing("[]"), InputError);
  EXPECT_THROW(listing(R"(["gelu", "si*"])"), InputError);
}

TEST(Table, ExcusesOneCheckOnOneBackend) {
  EXPECT_THAT(statuses(table(R"("check": "element")")), ElementsAre(xfail, pass, pass));
  EXPECT_THAT(statuses(table(R"("check": "nonfinite")")), ElementsAre(fail, pass, pass));
  EXPECT_THAT(statuses(table(R"("check": "element")", "cuda")), ElementsAre(fail, pass, pass));
  Report two_faults = run();
  two_faults.results[0].findings.fail(Check::stride, "transposed");
  EXPECT_EQ(statuses(table(R"("check": "element")"), two_faults)[0], fail);
}

TEST(Table, LimitsItselfByEnvMessageAndError) {
  EXPECT_EQ(first(R"("env": {"torch": ">=2.9, <2.15", "gpu_arch": ["gfx*", "SM_9?"]})"), xfail);
  EXPECT_EQ(first(R"("env": {"torch": ">2.14"})"), fail);
  EXPECT_EQ(first(R"("env": {"cudnn": "*"})"), fail);
  EXPECT_EQ(first(R"("message": "by a l.t")"), xfail);
  EXPECT_EQ(first(R"("message": "^by")"), fail);
  EXPECT_EQ(first(R"("max_error": 20)"), xfail);
  EXPECT_EQ(first(R"("max_error": 19)"), fail);
}

/// As run(), with tags. The failing case has a transposed `self` that holds a NaN.
Report tagged_run(Axis axis) {
  Report report = run();
  for (Result& each : report.results) each.tags = {.axis = axis, .tensors = {{.name = "self", .sizes = {3}}}};
  report.results[0].tags = {
      .axis = axis,
      .size = SizeTag::medium,
      .tensors = {{.name = "self",
                   .sizes = {4, 300},
                   .layout = LayoutTag::transposed,
                   .values = ValuesTag::huge,
                   .nan = true},
                  {.name = "other", .sizes = {300}}},
      .arguments = {{"alpha", "2.5"}, {"keepdim", "True"}, {"dim", "[0, 1]"}, {"dtype", "None"}}};
  return report;
}

TEST(Table, SelectsByTag) {
  const auto status = [](const std::string& tags) {
    return statuses(table(R"("check": "element", "tags": )" + tags), tagged_run(Axis::layout))[0];
  };
  for (const char* tags :
       {R"({"axis": "layout", "size": ["medium", "large"]})", R"({"self.layout": "noncontiguous"})",
        R"({"*.holds": "nan", "other.holds": "!nan"})", R"({"self.values": "huge", "self.sizes": "4x*"})",
        R"({"self.rank": 2, "self.elements": ">=1200,<1201"})",
        R"({"alpha.is": 2.5, "keepdim.is": true, "dim.is": "[0, *]", "dtype.is": null})",
        R"({"alpha.is": ["!0", "!1"]})", R"([{"axis": "size"}, {"self.layout": "transposed"}])"})
    EXPECT_EQ(status(tags), xfail) << tags;
  for (const char* tags : {R"({"axis": "layout", "size": "large"})", R"({"other.layout": "noncontiguous"})",
                           R"({"self.layout": ["noncontiguous", "!transposed"]})", R"({"self.holds": "inf"})",
                           R"({"self.elements": ">1200"})", R"({"alpha.is": 2})", R"({"beta.is": "!1"})",
                           R"({"weight.rank": 1})"})
    EXPECT_EQ(status(tags), fail) << tags;
}

TEST(Table, ACrossedSampleIsHeldToTheNamesAndTheCap) {
  Report report = tagged_run(Axis::crossed);
  report.results[0].sample = "crossed/3/huge/self:transposed";
  const auto status = [&](const std::string& limit) {
    return statuses(table(R"("check": "element", )" + limit), report)[0];
  };
  EXPECT_EQ(status(R"("sample": "size/*")"), fail);
  EXPECT_EQ(status(R"("sample": "*self:transposed*")"), xfail);
  EXPECT_EQ(status(R"("tags": {"self.values": "huge"}, "max_error": 20)"), xfail);
  EXPECT_EQ(status(R"("tags": {"self.values": "huge"}, "max_error": 19)"), fail);
}

TEST(Table, OnlyAFixedSampleRefutesAnEntryWithTags) {
  const std::vector<Entry> entries = table(R"("check": "element", "tags": {"self.rank": 1})");
  EXPECT_EQ(statuses(entries, tagged_run(Axis::size))[1], xpass);
  EXPECT_EQ(statuses(entries, tagged_run(Axis::mix))[1], pass);
  EXPECT_EQ(statuses(entries, tagged_run(Axis::crossed))[1], pass);
  EXPECT_EQ(statuses(table(R"("check": "element", "sample": "size/*")"), tagged_run(Axis::mix))[1], xpass);
}

TEST(Table, AFailureOfAReportWithoutTagsGetsThoseOfItsCase) {
  Report report = run();
  report.results[0].case_json =
      R"({"format": 1, "op": "aten::gelu", "args": {"self": {"dtype": "float32", "sizes": [3], "strides": [2]}}})";
  EXPECT_THAT(statuses(table(R"("check": "element", "tags": {"self.layout": "sliced"})"), report),
              ElementsAre(xfail, pass, pass));
  EXPECT_EQ(statuses(table(R"("check": "element", "tags": {"self.layout": "padded"})"), report)[0], fail);
}

TEST(Table, APassIsUnexpectedOnlyWhereTheFaultIsConfirmed) {
  const std::string stale = R"("check": "element", "sample": "size/*", "confirmed": )";
  EXPECT_EQ(statuses(table(stale + R"({"gpu_arch": "sm_90"})"))[1], xpass);
  EXPECT_EQ(statuses(table(stale + R"({"gpu_arch": "sm_80"})"))[1], pass);
  EXPECT_EQ(statuses(table(stale + R"({"seed": 0})"))[1], xpass);
  EXPECT_EQ(statuses(table(stale + R"({"seed": 3})"))[1], pass);
  EXPECT_EQ(first(R"("confirmed": {"gpu_arch": "sm_80"})"), xfail);
}

TEST(Table, AnEntryWhoseCasesAllPassIsAnUnexpectedSuccess) {
  Report report = run();
  report.results.erase(report.results.begin());
  apply_tables(table(R"("check": "element", "dtype": ["half"])"), report);
  EXPECT_EQ(report.results[0].status, pass);
  EXPECT_EQ(report.results[1].status, xpass);
  EXPECT_THAT(report.results[1].note, HasSubstr("t.json: expect[0]"));
  EXPECT_EQ(exit_status(report), 1);
  apply_tables({}, report);
  EXPECT_EQ(exit_status(report), 0);
}

TEST(Table, APartialRunLeavesAnEntryUndecided) {
  const std::vector<Entry> stale = table(R"("check": "element", "sample": "size/*")");
  EXPECT_EQ(statuses(stale)[1], xpass);
  Report report = run();
  report.ops[0].all_samples = false;
  EXPECT_EQ(statuses(stale, report)[1], pass);
  report = run();
  report.ops[0].dtypes_left_out = {"bfloat16"};
  EXPECT_EQ(statuses(stale, report)[1], pass);
  EXPECT_EQ(statuses(table(R"("check": "element", "sample": "size/*", "dtype": "float32")"), report)[1],
            xpass);
  report = run();
  report.results.push_back(
      {.op = "aten::gelu", .backend = "cpu", .sample = "size/4", .unchecked = "cut short", .ran = false});
  EXPECT_THAT(statuses(stale, report), ElementsAre(fail, pass, pass, skip));
}

TEST(Table, WithoutGradientsACrashMayStillLieInTheBackwardPass) {
  const std::vector<Entry> crashes = table(R"("check": "crash", "sample": "size/*")");
  Report report = run();
  report.results[1].findings.pass(Check::crash);
  EXPECT_EQ(statuses(crashes, report)[1], xpass);
  report.env["gradients"] = "false";
  EXPECT_EQ(statuses(crashes, report)[1], pass);
  EXPECT_EQ(statuses(table(R"("check": "element", "sample": "size/*")"), report)[1], xpass);
}

TEST(Table, AFlakyEntryOrACheckThatNeverRanIsNoUnexpectedSuccess) {
  EXPECT_EQ(statuses(table(R"("check": "element", "sample": "size/*", "flaky": true)"))[1], pass);
  EXPECT_EQ(statuses(table(R"("check": "meta", "sample": "size/*")"))[1], pass);
}

TEST(Table, RefusesEntriesThatCannotMeanWhatTheySay) {
  const auto refuses = [](const char* fields, const char* cause) {
    EXPECT_THAT([&] { table(fields); }, testing::ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  refuses(R"("check": "rsme")", "t.json: expect[0].check: unknown check 'rsme'; did you mean 'rmse'?");
  refuses(R"("sample": "x")", "\"check\" is missing");
  refuses(R"("check": "rmse", "dtype": [])", "the list is empty");
  refuses(R"("check": "crash", "max_error": 3)", "only rmse, element and gradient");
  refuses(R"("check": "rmse", "max_error": 3, "garbage": "why")", "says why there is no cap");
  refuses(R"("check": "rmse", "tags": {"self.layout": "tranposed"})", "did you mean 'transposed'?");
  refuses(R"("check": "rmse", "tags": {"layout": "sliced"})", "an argument's name followed by");
  refuses(R"("check": "rmse", "tags": {"self.elements": "many"})", "expected a number or bounds");
  refuses(R"("check": "rmse", "tags": {})", "it names no tag");
  refuses(R"("check": "rmse", "message": "(")", "no regular expression");
  refuses(R"("check": "rmse", "env": {"torch": ">=two"})", "expected a bound");
}

TEST(Table, NoShippedEntryCoversAWholeOp) {
  const std::vector<Entry> entries = shipped_entries();
  ASSERT_FALSE(entries.empty());
  for (const Entry& entry : entries)
    EXPECT_FALSE(entry.samples.empty() && entry.dtypes.empty() && !entry.tags) << entry.place;
}

TEST(Table, EachShippedEntryOnValuesHasACapOrSaysWhyNot) {
  for (const Entry& entry : shipped_entries())
    EXPECT_TRUE(!measures_error(entry.check) || entry.max_error || !entry.garbage.empty()) << entry.place;
}

TEST(Table, FewShippedEntriesAreFlaky) {
  std::set<std::string> flaky;
  for (const Entry& entry : shipped_entries()) {
    if (entry.flaky) flaky.insert(entry.place);
  }
  EXPECT_LE(flaky.size(), 20);
}

TEST(Report, NothingCheckedIsExitStatus2) {
  Report report = run();
  report.results = {{.op = "aten::gelu", .backend = "cpu", .unchecked = "refused"}};
  apply_tables({}, report);
  EXPECT_EQ(exit_status(report), 2);
}

TEST(Report, ARowReadsBackWhole) {
  Result row = result("float32", "huge/3", Check::rmse);
  row.findings.skip(Check::meta, "none");
  row.case_json = R"({"format":1})";
  row.rmse = 0.25;
  row.ran = false;
  row.findings.allowances = {"one", "other"};
  EXPECT_EQ(write_result(parse_result(write_result(row))), write_result(row));
  EXPECT_EQ(parse_result(write_result(row)).findings.allowances, row.findings.allowances);
  EXPECT_THAT(write_result(row), HasSubstr(R"("skipped":{"meta":"none"})"));
}

TEST(Report, ARowThatSkipsACheckTwiceStillReads) {
  Result row = result("float32", "huge/3", Check::rmse);
  row.findings.skips = {{Check::gradient, "one part"}, {Check::gradient, "another part"}};
  EXPECT_EQ(parse_result(write_result(row)).findings.skips.at(0).reason, "one part; another part");
}

TEST(Report, AHugeRunsJunitFileGroupsItsCasesAndKeepsTheFailure) {
  Report report = run();
  report.results = {result("float32", "wrong", Check::element)};
  Result passing = report.results[0];
  passing.findings = {};
  passing.findings.pass(Check::element);
  passing.sample = std::string(10'000, 'x');
  report.results.resize(3001, passing);
  apply_tables({}, report);
  std::ostringstream xml;
  write_junit(report, xml);
  EXPECT_LT(xml.str().size(), 100'000);
  EXPECT_THAT(xml.str(), HasSubstr(R"(tests="2" failures="1")"));
  EXPECT_THAT(xml.str(), HasSubstr(R"(<failure type="element")"));
  EXPECT_THAT(xml.str(), HasSubstr("3000 case(s)"));
}

TEST(Report, AKernelsTextStaysText) {
  Report report = run();
  report.results[0].findings.failures[0].message = "<a href=\"x\">&\x1b[2J\xff é";
  apply_tables({}, report);
  std::ostringstream xml;
  write_junit(report, xml);
  EXPECT_THAT(xml.str(), HasSubstr("&#60;a href=&#34;x&#34;&#62;&#38;\uFFFD[2J\uFFFD é"));
  std::ostringstream terminal;
  write_terminal(report, {}, terminal);
  EXPECT_THAT(terminal.str(), testing::Not(HasSubstr("\x1b")));
  EXPECT_EQ(shell_quote("it's $(x)"), R"('it'\''s $(x)')");
}

}  // namespace
}  // namespace crossref::table_test
