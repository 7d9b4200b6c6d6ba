// Runs the real program on the extensions in extension/. The tests are few, as each waits for a slow build.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "harness/backends/build_steps.h"

namespace crossref::sim {
namespace {

using namespace crossref::harness;

using testing::HasSubstr;
using testing::Not;

const std::string folder = EXTENSION_FOLDER;

struct Report : Finished {
  nlohmann::json json;

  /// The results of an op that have this status, each as the text of its failures.
  [[nodiscard]] Words results(const std::string& op, const std::string& backend,
                              const std::string& status) const {
    Words found;
    for (const auto& result : json.at("results")) {
      if (result["op"] == op && result["backend"] == backend && result["status"] == status) {
        found.push_back(result.value("failures", nlohmann::json::array()).dump());
      }
    }
    return found;
  }
};

Report run(const Words& arguments) {
  const std::string file =
      std::string(testing::UnitTest::GetInstance()->current_test_info()->name()) + ".json";
  std::filesystem::remove(file);
  Report report{
      run_process(Words{CROSSREF_PROGRAM, "run", "--refuses", "unsupported", "--json", file} + arguments)};
  report.json = nlohmann::json::parse(std::ifstream(file), nullptr, false);
  return report;
}

Report run_softmax(const Words& arguments) {
  return run(Words{"--load", folder + "/softmax.cu", "--load", folder + "/ops.cpp", "-I", folder + "/include",
                   "-D", "THREADS=128", "--like", "aten::_softmax"} +
             arguments);
}

std::string marked_line(const std::string& marker) {
  std::ifstream source(folder + "/softmax.cu");
  int number = 1;
  for (std::string line; std::getline(source, line) && !line.ends_with("// " + marker);) ++number;
  return "softmax.cu:" + std::to_string(number);
}

TEST(Extension, RunsUnchangedAndHasItsFlawsFound) {
  const Report sound = run_softmax({"--op", "mylib::softmax", "--op", "mylib::lanes", "--backend", "sim32",
                                    "--backend", "sim64", "--dtype", "float16"});
  ASSERT_TRUE(sound.json.is_object()) << sound.output;
  for (const char* backend : {"sim32", "sim64"}) {
    EXPECT_THAT(sound.results("mylib::softmax", backend, "fail"), testing::IsEmpty());
    EXPECT_GT(sound.results("mylib::softmax", backend, "pass").size(), 50);
  }
  EXPECT_THAT(sound.results("mylib::lanes", "sim32", "fail"), testing::IsEmpty());
  EXPECT_THAT(sound.results("mylib::lanes", "sim64", "fail"), Not(testing::IsEmpty()));

  const Report flawed = run_softmax({"--op", "mylib::race", "--op", "mylib::overrun", "--op",
                                     "mylib::no_launch", "--backend", "sim32", "--dtype", "bfloat16"});
  EXPECT_THAT(flawed.output, Not(HasSubstr("crossref: building")));
  EXPECT_THAT(flawed.results("mylib::race", "sim32", "fail"),
              testing::Contains(HasSubstr("race on shared memory at " + marked_line("race"))));
  EXPECT_THAT(flawed.results("mylib::overrun", "sim32", "fail"),
              testing::Contains(
                  AllOf(HasSubstr("out-of-bounds read at " + marked_line("overrun")), HasSubstr("'self'"))));
  EXPECT_GT(flawed.results("mylib::no_launch", "sim32", "skip").size(), 50);

  const Report ptx = run_softmax({"--op", "mylib::ptx", "--backend", "sim32"});
  EXPECT_FALSE(ptx.ok);
  EXPECT_THAT(ptx.output, HasSubstr(marked_line("ptx") + ": inline PTX (mov.f32) cannot be simulated"));
}

TEST(Extension, RunsOnTheStableAbi) {
  const Report report = run({"--load", folder + "/stable_relu.cu", "--op", "stable::*", "--like",
                             "aten::relu", "--backend", "sim32", "--dtype", "float32"});
  ASSERT_TRUE(report.ok) << report.output;
  EXPECT_GT(report.results("stable::relu", "sim32", "pass").size(), 10);
}

}  // namespace
}  // namespace crossref::sim
