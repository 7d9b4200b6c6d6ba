#include "reports/analysis/diagnosis.h"

#include <gmock/gmock.h>

#include <sstream>

#include "base/random.h"
#include "reports/render/render.h"
#include "tests/reports/made_up_run.h"

namespace crossref::diagnosis_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Words = std::vector<std::string>;

Words summaries(const Report& report, Reader reader = Reader::python) {
  Words all;
  for (const Diagnosis& cause : diagnose(report, reader)) all.push_back(cause.summary);
  return all;
}

Report wrong_if(const std::function<bool(const Result&)>& is_wrong) {
  return made_up_run([&](Result& row) {
    if (!is_wrong(row)) return;
    row.findings.fail(row.dtype == "float16" ? Check::nonfinite : Check::element, "wrong\nworst\nnext\nnext");
    row.findings.fail(Check::rmse, "too large");
  });
}

#define WRONG_IF(condition) summaries(wrong_if([]([[maybe_unused]] const Result& row) { return condition; }))

TEST(Diagnosis, OneFaultIsOneCauseWithAdviceInTheReadersLanguage) {
  const Report report = wrong_if([](const Result& row) { return !x_of(row).is_contiguous(); });
  const std::string when =
      "fails only when `x` is not contiguous (18 of 18 such cases); if that is by design, add ";
  EXPECT_THAT(summaries(report), ElementsAre(when + "`accepts=\"contiguous\"`"));
  EXPECT_THAT(summaries(report, Reader::shell), ElementsAre(when + "`--accepts contiguous`"));
}

TEST(Diagnosis, NamesTheSimplestCondition) {
  const auto says = [](const std::string& words) { return ElementsAre(HasSubstr(words)); };
  EXPECT_THAT(WRONG_IF(true), ElementsAre("fails in all 204 cases"));
  EXPECT_THAT(WRONG_IF(!x_of(row).is_contiguous() || !w_of(row).is_contiguous()),
              says("when an input is not contiguous (36"));
  EXPECT_THAT(WRONG_IF(w_of(row).layout == LayoutTag::offset), says("`accepts=\"aligned\"`"));
  EXPECT_THAT(WRONG_IF(!x_of(row).is_finite()), says("when `x` holds NaN or an infinity (12 of 12"));
  EXPECT_THAT(WRONG_IF(x_of(row).values == ValuesTag::tiny), says("when `x` has tiny values (6 of 6"));
  EXPECT_THAT(WRONG_IF(x_of(row).sizes[1] > 1024), says("when `x.shape[-1]` is above 1,024 (12 of 12"));
  EXPECT_THAT(WRONG_IF(x_of(row).sizes[1] % 8 != 0), says("when `x.shape[-1]` is not a multiple of 8 ("));
  EXPECT_THAT(WRONG_IF(row.tags->arguments[1].value == "True"), says("when `causal` is True ("));
  EXPECT_THAT(WRONG_IF(row.tags->axis == Axis::state), says("called before with the same tensors (6 of 6"));
  EXPECT_THAT(WRONG_IF(row.dtype == "float16"), says(R"(add `dtypes=["bfloat16", "float32"]`)"));
}

TEST(Diagnosis, JoinsTraitsThatFailOnlyTogether) {
  using testing::AllOf;
  EXPECT_THAT(WRONG_IF(x_of(row).sizes[0] > 128 && x_of(row).sizes[1] > 128),
              ElementsAre(AllOf(HasSubstr("`x.shape[-1]` is above"), HasSubstr("`x.shape[-2]` is above"),
                                HasSubstr("(12 of 12"))));
  EXPECT_THAT(WRONG_IF(row.dtype != "float32" && x_of(row).sizes[1] > 256),
              ElementsAre(AllOf(HasSubstr("the dtype is bfloat16 or float16"), HasSubstr("is above 2"),
                                testing::Not(HasSubstr("dtypes=")))));
}

TEST(Diagnosis, TellsTwoFaultsApart) {
  EXPECT_THAT(WRONG_IF(!x_of(row).is_contiguous() || x_of(row).sizes[1] > 1024),
              ElementsAre(StartsWith("fails when `x` is not contiguous (18 of 18"),
                          StartsWith("fails when `x.shape[-1]` is above 1,024 (12 of 12")));
}

TEST(Diagnosis, WhatOneOptionLeavesOutIsOneFault) {
  EXPECT_THAT(WRONG_IF(x_of(row).layout == LayoutTag::sliced || w_of(row).layout == LayoutTag::padded),
              ElementsAre(HasSubstr("`accepts=\"contiguous\"`")));
}

TEST(Diagnosis, InventsNoCauseForFailuresAtRandom) {
  EXPECT_THAT(WRONG_IF(hash_name(1, row.sample + row.dtype) % 3 == 0), ElementsAre(StartsWith("fails in ")));
}

TEST(Diagnosis, OneSampleShowsACauseOnlyIfItVariesOneThing) {
  const auto lone_failure_along = [](Axis axis) {
    return summaries(made_up_run([&](Result& row) {
      if (x_of(row).values != ValuesTag::tiny || x_of(row).sizes[1] != 37) return;
      row.tags.value().axis = axis;
      row.tags.value().arguments[0].value = "0.5";
      row.findings.fail(Check::element, "wrong");
    }));
  };
  EXPECT_THAT(lone_failure_along(Axis::argument), ElementsAre(StartsWith("fails only when")));
  EXPECT_THAT(lone_failure_along(Axis::mix), ElementsAre("fails in 3 of 204 cases"));
  EXPECT_THAT(lone_failure_along(Axis::crossed), ElementsAre("fails in 3 of 204 cases"));
}

TEST(Diagnosis, BlamesTheIncomingGradientAndAnInPlaceBackwardPass) {
  const auto with = [](const Failure& failure) {
    return summaries(made_up_run([&](Result& row) {
      if (hash_name(1, row.sample) % 4 != 0) row.findings.fail(failure);
    }));
  };
  EXPECT_THAT(with({.check = Check::gradient, .message = "wrong", .incoming_layout = "transposed"}),
              ElementsAre(StartsWith("fails only when the incoming gradient is not contiguous")));
  EXPECT_THAT(
      with({.check = Check::gradient, .message = "the backward pass writes into its incoming gradient"}),
      ElementsAre(HasSubstr("add `inplace_backward=True`")));
}

TEST(Diagnosis, RowsWithoutTagsAreOnlyCounted) {
  Report report = wrong_if([](const Result& row) { return !x_of(row).is_contiguous(); });
  for (Result& row : report.results) row.tags.reset();
  EXPECT_THAT(summaries(report), ElementsAre("fails in 18 of 204 cases"));
}

TEST(Diagnosis, AKernelThatFailsInEveryWayStillFitsAScreen) {
  const Report report = made_up_run([](Result& row) {
    row.findings.fail(static_cast<Check>(hash_name(1, row.sample) % check_names.size()),
                      "a\nb\nc\nd\ne\nf\ng\nh");
    row.replay = "crossref replay";
  });
  std::ostringstream out;
  write_terminal(report, {.replay_all = "crossref replay"}, out);
  EXPECT_LE(std::ranges::count(out.view(), '\n'), 25);
  EXPECT_THAT(out.str(), HasSubstr("more causes"));
}

TEST(Advice, APythonCallerReadsKeywords) {
  EXPECT_EQ(respelt(Reader::python, "--dtype: name one with --like or --spec, not a--like --likely"),
            "dtypes: name one with like= or spec=, not a--like --likely");
  EXPECT_EQ(option(Reader::python, "--refuses", {R"(a "\d+")"}), R"(refuses="a \"\\d+\"")");
  EXPECT_EQ(option(Reader::shell, "--refuses", {"a b"}), "--refuses 'a b'");
}

}  // namespace
}  // namespace crossref::diagnosis_test
