// What every record of the registry must have.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "harness/catalog.h"
#include "harness/inputs.h"
#include "opinfo/case_file.h"
#include "opinfo/op_info.h"

namespace crossref {
namespace {

std::vector<Case> float_cases(const OpInfo& op, uint64_t seed = 0) {
  return make_cases(op, {.dtype = op.dtypes.at(0), .seed = seed, .large = true, .predict = predict});
}

TEST(Registry, EveryOpIsInTheDispatcherAndHasAWholeRecord) {
  EXPECT_GE(all_ops().size(), 800);
  for (const OpInfo* op : all_ops()) {
    EXPECT_NE(find_operator(op->name), nullptr) << op->name;
    EXPECT_TRUE(op->reference && op->layout && op->samples) << op->name;
    EXPECT_EQ(op->accuracy.choice.reason.empty(), !op->accuracy.choice.settle) << op->name;
  }
}

TEST(Registry, SamplesCoverEveryAxisAndSurviveTheirFileFormat) {
  for (const OpInfo* op : all_ops()) {
    std::set<std::string> kinds;
    for (const Case& call : float_cases(*op)) {
      kinds.insert(call.sample.substr(0, call.sample.find('/')));
      const std::string stored = write_case(call);
      ASSERT_EQ(write_case(parse_cases(stored, "sample").at(0)), stored);
    }
    // An op that takes one tensor and nothing else but numbers may have no invalid input, and every
    // layout may be asked about.
    const auto is_no_number = [](const Parameter& parameter) {
      return parameter.kind != Parameter::Kind::scalar;
    };
    EXPECT_TRUE(kinds.contains("invalid") ||
                std::ranges::count_if(find_operator(op->name)->schema.parameters, is_no_number) == 1 ||
                op->name == "aten::sym_is_contiguous")
        << op->name;
    for (const char* kind : {"empty", "layout", "special_values", "mix"})
      EXPECT_TRUE(kinds.contains(kind)) << op->name << " " << kind;
  }
}

// An invalid sample's case says that it must raise. A user's copy of the call has only the reference to say
// so.
TEST(Registry, ReferencesRefuseTheInvalidSamples) {
  for (const OpInfo* op : all_ops()) {
    for (const Case& call : float_cases(*op)) {
      if (call.outcome != Outcome::error) continue;
      const Inputs inputs =
          make_inputs(bind_arguments(find_operator(op->name)->schema, call.args, op->name), 0);
      EXPECT_THROW(op->reference(inputs.values), Invalid) << op->name << " " << call.sample;
    }
  }
}

TEST(Inputs, ElementsThatShareMemoryTakeTheFirstValue) {
  const Arguments args = {
      {"a", TensorSpec{.sizes = {2, 2}, .strides = Shape{0, 1}, .fill = fill::ramp(1)}},
      {"b", TensorSpec{.sizes = {2}, .offset = 1, .fill = fill::constant(9.0), .view_of = "a"}}};
  const Args values = make_inputs(args, 0).values;
  EXPECT_EQ(values.tensor("a").real, (std::vector<double>{1, 2, 1, 2}));
  EXPECT_EQ(values.tensor("b").real, (std::vector<double>{2, 9}));
}

}  // namespace
}  // namespace crossref
