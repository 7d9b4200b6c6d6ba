// What every record of the registry must have.
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "base/text.h"
#include "harness/cases/inputs.h"
#include "harness/torch/catalog.h"
#include "opinfo/case/case_file.h"
#include "opinfo/op_info.h"

namespace crossref {
namespace {

using namespace crossref::harness;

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

TEST(Registry, EveryNameIsAStringLiteralInTheRecords) {
  // Splitting a source at its quotation marks gives each string literal as one piece.
  std::set<std::string> pieces;
  for (const auto& entry : std::filesystem::directory_iterator(CROSSREF_RECORDS)) {
    std::ifstream source(entry.path());
    for (std::string piece; std::getline(source, piece, '"');) pieces.insert(piece);
  }
  for (const OpInfo* op : all_ops()) EXPECT_TRUE(pieces.contains(op->name)) << op->name;
}

/// The name without its overload or in-place suffix. Ops with the same base name share a kernel, so only one
/// of them needs each kind of sample.
std::string kernel_of(const std::string& op) {
  std::string base = op.substr(0, op.find('.'));
  return base.erase(base.find_last_not_of('_') + 1);
}

TEST(Registry, SamplesCoverEveryAxisAndSurviveTheirFileFormat) {
  std::map<std::string, std::set<std::string>> kinds;
  std::set<std::string> reads_floats;
  for (const OpInfo* op : all_ops()) {
    const std::string kernel = kernel_of(op->name);
    for (const Case& call : float_cases(*op)) {
      kinds[kernel].insert(call.sample.substr(0, call.sample.find('/')));
      const std::string stored = write_case(call);
      ASSERT_EQ(write_case(parse_cases(stored, "sample").at(0)), stored);
      call.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
        if (is_floating(tensor.dtype) && name != "out" && !kernel.ends_with("_like"))
          reads_floats.insert(kernel);
      });
    }
  }
  std::set<std::string> gaps;
  for (const auto& [kernel, own] : kinds) {
    for (const std::string kind : {"empty", "layout", "special_values", "mix"}) {
      if (!own.contains(kind) && (kind != "special_values" || reads_floats.contains(kernel)))
        gaps.insert(text("{} {}", kernel, kind));
    }
  }
  EXPECT_THAT(gaps, testing::UnorderedElementsAre(
                        // These have no such input.
                        "aten::scalar_tensor empty", "aten::bitwise_not special_values",
                        // The samples of `convolution` and `_adaptive_avg_pool3d_backward` reach these.
                        "aten::conv_transpose1d empty", "aten::conv_transpose3d empty",
                        "aten::slow_conv_transpose3d empty", "aten::adaptive_avg_pool3d_backward mix",
                        // The gradient check of their forward ops reaches these.
                        "aten::native_batch_norm_backward empty", "aten::fractional_max_pool2d_backward mix",
                        "aten::fractional_max_pool3d_backward mix"));
}

// When a user replays one of these calls, nothing marks it as invalid, so the reference itself must refuse
// it.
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
