#include <gtest/gtest.h>

#include <fstream>
#include <string>

#include "tests/sim/specimen.h"

// As in a program that is built with ASan or UBSan. Misaligned accesses must be found all the same.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) {}

namespace crossref::sim::test {
namespace {

struct Result : Outcome {
  bool right{};
};

Result run(const Specimen& specimen, std::uint64_t budget = default_budget) {
  bool right = false;
  Outcome outcome = simulate({.budget = budget}, [&] { right = specimen.run(); });
  return {std::move(outcome), right};
}

const Specimen& find(std::string_view name, int warp_size) {
  for (const Specimen& specimen : specimens()) {
    if (specimen.name == name && specimen.warp_size == warp_size) return specimen;
  }
  throw std::out_of_range(std::string(name));
}

int marked_line(const Specimen& specimen) {
  std::ifstream source(specimen.file);
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    if ((line + " ").find(std::string("// ") + specimen.name + " ") != std::string::npos) return number;
  }
  throw std::out_of_range(specimen.name);
}

std::string messages(const Outcome& outcome) {
  std::string all;
  for (const Fault& fault : outcome.faults) all += fault.message + "\n";
  return all;
}

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no '" << part << "' in: " << text;
}

TEST(Simulator, CatchesEachPlantedFaultAtItsLine) {
  int planted = 0;
  for (const Specimen& specimen : specimens()) {
    if (!specimen.fault) continue;
    ++planted;
    const Result result = run(specimen);
    SCOPED_TRACE(std::string(specimen.name) + " on sim" + std::to_string(specimen.warp_size) + "\n" +
                 messages(result));
    EXPECT_FALSE(result.faults.empty());
    const SourceLine marked{specimen.file, marked_line(specimen)};
    for (const Fault& fault : result.faults) {
      EXPECT_EQ(fault.kind, specimen.fault);
      EXPECT_TRUE(fault.where == marked || fault.other == marked) << "expected line " << marked.line;
      EXPECT_TRUE(contains(fault.message, "block ("));
    }
  }
  EXPECT_GE(planted, 2 * 16);
}

TEST(Simulator, AccusesNoSoundKernelAndGivesItsResults) {
  int sound = 0;
  for (const Specimen& specimen : specimens()) {
    if (specimen.fault || std::string_view(specimen.name).starts_with("special_")) continue;
    ++sound;
    SCOPED_TRACE(std::string(specimen.name) + " on sim" + std::to_string(specimen.warp_size));
    const Result result = run(specimen);
    EXPECT_EQ(messages(result), "");
    EXPECT_EQ(result.declined, "");
    EXPECT_TRUE(result.right);
  }
  EXPECT_GE(sound, 2 * 16);
}

TEST(Simulator, NamesBothThreadsOfARace) {
  const std::string message = messages(run(find("barrier_does_not_span_blocks", 32)));
  EXPECT_TRUE(contains(message, "in shift_in_place\nblock (1,0,0) thread (0,0,0) writes byte 256 of"));
  EXPECT_TRUE(contains(message, "\nblock (0,0,0) thread (63,0,0) reads it"));
}

TEST(Simulator, KernelsThatAssume32LanesFailOnlyOn64) {
  for (const char* name : {"special_32_steps", "special_32_bit_mask"}) {
    const Result narrow = run(find(name, 32));
    EXPECT_TRUE(narrow.right && narrow.faults.empty()) << name;
    EXPECT_FALSE(run(find(name, 64)).right) << name;
  }
  EXPECT_TRUE(contains(messages(run(find("special_32_bit_mask", 64))), "a warp has 64 lanes"));
}

TEST(Simulator, DeclinesPastItsBudget) {
  constexpr std::uint64_t budget = 4'000'000;
  const Result huge = run(find("special_huge_grid", 32), budget);
  EXPECT_TRUE(contains(huge.declined, "work budget"));
  EXPECT_LT(huge.work, budget / 8);
  EXPECT_EQ(huge.launches, 0);
  EXPECT_FALSE(huge.unsupported);
  EXPECT_TRUE(huge.too_large);
}

TEST(Simulator, TakesNoLongLoopForAnEndlessOne) {
  for (const char* name : {"special_long_count", "special_long_nest", "special_long_with_barriers",
                           "special_long_pointer_walk", "special_long_convergence"}) {
    const Result result = run(find(name, 32), 10'000'000);
    EXPECT_EQ(messages(result), "") << name;
    EXPECT_TRUE(result.too_large) << name;
  }
}

TEST(Simulator, NamesTheLoopThatUsesUpTheBudget) {
  const Specimen& specimen = find("special_random_walk", 32);
  EXPECT_TRUE(contains(run(specimen, 100'000).declined,
                       "in the loop at loops.cu:" + std::to_string(marked_line(specimen))));
}

TEST(Simulator, RefusesToTellBarriersApartWithoutAddr2line) {
  // A new process has looked up no line yet.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_without_tools = [] {
    setenv("PATH", "/absent", 1);
    const Result result = run(find("barrier_by_two_paths", 32));
    std::fputs(result.declined.c_str(), stderr);
    std::_Exit(result.unsupported && result.launches == 0 ? 2 : 0);
  };
  EXPECT_EXIT(run_without_tools(), testing::ExitedWithCode(2), "without addr2line");
}

TEST(Simulator, FindsAnEndlessLoopUnderASmallBudget) {
  EXPECT_TRUE(contains(messages(run(find("counter_wraps", 32), 100'000)), "endless loop at loops.cu:"));
}

TEST(Simulator, DeclinesBlocksThatWaitForLaterOnes) {
  for (const char* name : {"special_grid_barrier", "special_chain_of_blocks"}) {
    const Result result = run(find(name, 32));
    EXPECT_EQ(messages(result), "") << name;
    EXPECT_TRUE(contains(result.declined, "waits for a later one")) << name;
    EXPECT_FALSE(result.too_large) << name;
  }
}

TEST(Simulator, DeclinesInlinePtxByNameAndLine) {
  const Specimen& specimen = find("special_ptx", 32);
  const Result result = run(specimen);
  EXPECT_TRUE(contains(result.declined,
                       "special.cu:" + std::to_string(marked_line(specimen)) + ": inline PTX (mov.u32)"));
  EXPECT_TRUE(result.unsupported);
  EXPECT_FALSE(result.right);
}

TEST(Simulator, TurnsADeviceAssertionIntoAnError) {
  const Specimen& specimen = find("special_assertion", 32);
  const Result result = run(specimen);
  ASSERT_TRUE(result.error);
  try {
    std::rethrow_exception(result.error);
  } catch (const std::runtime_error& error) {
    EXPECT_TRUE(contains(error.what(), "special.cu:" + std::to_string(marked_line(specimen))));
    EXPECT_TRUE(contains(error.what(), "index < 4"));
  }
}

TEST(Simulator, RefusesALaunchOutsideASimulation) {
  EXPECT_THROW(find("atomic_histogram", 32).run(), std::runtime_error);
}

}  // namespace
}  // namespace crossref::sim::test
