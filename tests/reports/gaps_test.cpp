#include "reports/analysis/gaps.h"

#include <gmock/gmock.h>

#include <sstream>

#include "reports/analysis/conclusion.h"
#include "reports/analysis/coverage.h"
#include "reports/render/render.h"
#include "reports/render/report_reader.h"
#include "tests/reports/made_up_run.h"

namespace crossref::gaps_test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Words = std::vector<std::string>;

Words messages(const auto& items) {
  Words all;
  for (const auto& item : items) all.push_back(item.message);
  return all;
}

Words gaps(const Report& report) {
  Words all = messages(find_gaps(report, Reader::python));
  EXPECT_EQ(exit_status(report), all.empty() ? 0 : 2);
  return all;
}

Report skipping(Skip kind, const std::function<bool(const Result&)>& is_skipped) {
  return made_up_run([&](Result& row) {
    if (x_of(row).sizes[1] == 5120) row.required = "hidden=5120";
    if (!is_skipped(row)) return;
    row.findings = {};
    row.leave_unchecked(kind, "not <now>");
  });
}

#define SKIPPING(kind, condition) skipping(Skip::kind, [](const Result& row) { return condition; })

TEST(Gaps, AListedSizeMustBeCheckedInEachDtypeThatCanJudgeIt) {
  EXPECT_THAT(gaps(SKIPPING(refused, !row.required.empty() && row.dtype == "float16")),
              ElementsAre(HasSubstr("hidden=5120 went unchecked in float16: not <now>")));
  EXPECT_THAT(gaps(SKIPPING(uninformative, !row.required.empty() && row.dtype == "float16")), IsEmpty());
  EXPECT_THAT(gaps(SKIPPING(shared_nan, !row.required.empty())), ElementsAre(HasSubstr("hidden=5120 went")));
}

TEST(Gaps, SoMustItsGradient) {
  const auto losing = [](Skip kind) {
    return made_up_run([&](Result& row) {
      if (x_of(row).sizes[1] != 5120) return;
      row.required = "the example";
      row.findings.passes.reset(static_cast<std::size_t>(Check::gradient));
      row.findings.skip(Check::gradient, "why", kind);
    });
  };
  EXPECT_THAT(gaps(losing(Skip::too_large)),
              ElementsAre(HasSubstr("the gradient of the example went unchecked")));
  EXPECT_THAT(gaps(losing(Skip::uninformative)), IsEmpty());
}

TEST(Gaps, AnExampleThatIsTooLargeIsOneWhateverElseWasChecked) {
  const auto example = [](const std::function<void(Result&)>& lose) {
    return made_up_run([&](Result& row) {
      row.required = "the example";
      row.findings.passes.reset(static_cast<std::size_t>(Check::gradient));
      if (x_of(row).sizes[1] == 5120) lose(row);
    });
  };
  EXPECT_THAT(
      gaps(example([](Result& row) {
        row.findings = {};
        row.leave_unchecked(Skip::too_large, "set CROSSREF_SIM_BUDGET=2e9");
      })),
      ElementsAre(AllOf(HasSubstr("the example went unchecked"), HasSubstr("=2e9. Or give smaller"))));
  EXPECT_THAT(gaps(example([](Result& row) { row.findings.skip(Check::gradient, "why", Skip::too_large); })),
              ElementsAre(HasSubstr("the gradient of the example went unchecked")));
}

TEST(Gaps, CasesThatAreTooLargeAreListedBesideCommonerSkips) {
  const Report report = made_up_run([&](Result& row) {
    const int64_t size = x_of(row).sizes[1];
    if (size != 2 && size <= 5120) return;
    row.findings = {};
    size == 2 ? row.leave_unchecked(Skip::uninformative, "noise")
              : row.leave_unchecked(Skip::too_large, "huge");
  });
  EXPECT_THAT(messages(find_omissions(report, Reader::python)),
              AllOf(Contains(HasSubstr("(noise)")), Contains(HasSubstr("(huge)"))));
}

TEST(Gaps, ADtypeMayBeRefusedUnlessItWasNamed) {
  Report report = SKIPPING(refused, row.dtype != "float32");
  EXPECT_THAT(gaps(report), IsEmpty());
  EXPECT_THAT(messages(find_omissions(report, Reader::python)),
              Contains("bfloat16, float16, which the op refuses"));
  report.request.named_dtypes = {"float32", "float16", "int8"};
  EXPECT_THAT(gaps(report), ElementsAre(AllOf(HasSubstr("float16 was named"), HasSubstr("`dtypes=`")),
                                        HasSubstr("no samples in int8")));
}

TEST(Gaps, AFewCasesThatGetThroughMakeNoDtypeATakenOne) {
  Report report = SKIPPING(refused, row.dtype == "float16" && x_of(row).sizes[1] != 2);
  EXPECT_THAT(gaps(report), IsEmpty());
  report.request.named_dtypes = {"float16"};
  EXPECT_THAT(gaps(report), ElementsAre(HasSubstr("hardly any case of it was checked")));
  EXPECT_THAT(gaps(SKIPPING(refused, x_of(row).sizes[1] != 2)), Contains(HasSubstr("most cases")));
}

TEST(Gaps, ARangeOfSizesMustBeCheckedButNotTheVeryLargest) {
  EXPECT_THAT(gaps(SKIPPING(refused, row.tags->size == SizeTag::medium)),
              ElementsAre(AllOf(HasSubstr("medium sizes"), HasSubstr("\"max\""))));
  const Report report = SKIPPING(refused, x_of(row).sizes[1] > 5120);
  EXPECT_THAT(gaps(report), IsEmpty());
  EXPECT_THAT(messages(find_omissions(report, Reader::python)), Contains(HasSubstr("3 skipped cases")));
}

TEST(Gaps, MostCasesMustBeCheckedUnlessTheyWereSelected) {
  Report report = SKIPPING(refused, x_of(row).sizes[1] < 128);
  EXPECT_THAT(gaps(report), ElementsAre(HasSubstr("most cases were skipped (165 of 204)")));
  Report shard = report;
  shard.shard = Shard{1, 2};
  EXPECT_THAT(gaps(shard), IsEmpty());
  report.request.all_samples = false;
  EXPECT_THAT(gaps(report), IsEmpty());
}

TEST(Gaps, TheRegistrysOpsHaveThemOnlyIfNamed) {
  Report report = SKIPPING(refused, row.tags->size == SizeTag::medium);
  report.ops = {{.op = "aten::relu", .backend = "cpu"}};
  for (Result& row : report.results) row.op = "aten::relu";
  report.request.named_ops = {};
  EXPECT_THAT(gaps(report), IsEmpty());
  report.request.named_ops = {"aten::relu"};
  EXPECT_THAT(gaps(report), testing::SizeIs(1));
}

TEST(Gaps, EveryFormatShowsThemAndWhatWasNotCovered) {
  Report first = SKIPPING(refused, row.dtype == "float16");
  first.request.named_dtypes = {"float16"};
  first.request.not_covered = {"the moon"};
  std::ostringstream json;
  write_json(first, json);
  const Report report = parse_report(json.str(), "report.json");
  EXPECT_EQ(exit_status(report), 2);
  std::ostringstream html;
  std::ostringstream markdown;
  std::ostringstream junit;
  write_html(report, "", html);
  write_markdown(report, markdown);
  write_junit(report, junit);
  for (const std::ostringstream* out : {&json, &html, &markdown, &junit})
    EXPECT_THAT(out->str(),
                AllOf(HasSubstr("float16 was named"), HasSubstr("the moon"), HasSubstr("eps=1e-06")));
  EXPECT_THAT(html.str(), AllOf(HasSubstr("Too little was checked"), testing::Not(HasSubstr("<now>"))));
  EXPECT_THAT(junit.str(), HasSubstr(R"(<failure type="unchecked")"));
}

TEST(Coverage, SaysWhatTheCasesLeftOut) {
  const Report report = made_up_run([](Result& row) {
    row.findings.passes.reset(static_cast<std::size_t>(Check::gradient));
    row.findings.skip(Check::gradient, "it has no backward pass", Skip::no_backward_pass);
    for (TensorTags& tensor : row.tags.value().tensors)
      tensor.layout = std::min(tensor.layout, LayoutTag::offset);
    if (x_of(row).values == ValuesTag::zeros) row.leave_unchecked(Skip::shared_nan, "0/0");
    row.eager_only = x_of(row).sizes[1] == 4096;
  });
  EXPECT_THAT(
      messages(find_omissions(report, Reader::python)),
      ElementsAre(AllOf(HasSubstr("NaN FROM FINITE INPUT"), HasSubstr("6 cases in which `x` is all zeros")),
                  "gradients: it has no backward pass", testing::EndsWith(": eps=1e-06"),
                  "inputs that are empty", "inputs that are not contiguous"));
  EXPECT_THAT(describe_rounding(report, Reader::python),
              HasSubstr("3 cases pass only as eager PyTorch would; `rounding=\"once\"`"));
  EXPECT_THAT(describe_rounding(made_up_run([](Result&) {}), Reader::shell), HasSubstr("also meets"));
}

}  // namespace
}  // namespace crossref::gaps_test
