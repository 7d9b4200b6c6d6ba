#include "harness/run/child.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>

#include "base/input_error.h"

namespace crossref::harness {
namespace {

std::string openmp_registration() {
  return "/dev/shm/__KMP_REGISTERED_LIB_" + std::to_string(getpid()) + "_" + std::to_string(getuid());
}

/// Leaves the file as LLVM's OpenMP does when a kill interrupts it, and sends its name.
void start_to_register(Parent<std::string>& parent) {
  const std::ofstream empty(openmp_registration());
  parent.send(openmp_registration());
  parent.receive();
  std::_Exit(0);
}

// An empty file gives SIGBUS to the next process with that ID.
TEST(Child, LeavesNoOpenMpRegistrationHoweverItEnds) {
  for (const bool is_waited_for : {false, true}) {
    std::optional<Child<std::string>> child(std::in_place, ChildOptions{}, start_to_register);
    const std::string file = child->expect();
    ASSERT_TRUE(std::filesystem::exists(file));
    if (is_waited_for) {
      child->send({});
      EXPECT_FALSE(child->receive());
      EXPECT_EQ(child->death().value().message, "the worker exited with status 0");
    } else {
      child.reset();
    }
    EXPECT_FALSE(std::filesystem::exists(file));
  }
}

TEST(Child, StartsWithoutTheRegistrationOfAnEarlierProcess) {
  // A handler cannot be taken back, and other tests may follow in this process.
  static bool plants = true;
  pthread_atfork(nullptr, nullptr, [] {
    if (plants) std::ofstream{openmp_registration()};
  });
  const bool exists =
      run_in_child("the child", [](Activity&) { return std::filesystem::exists(openmp_registration()); });
  plants = false;
  EXPECT_FALSE(exists);
}

struct Sample {
  std::string name;
  std::vector<double> numbers;
  std::map<std::string, std::vector<std::string>> table;
  std::optional<std::string> note;
  std::variant<int, std::string> either;

  bool operator==(const Sample&) const = default;
};
CROSSREF_PACKED_FIELDS(Sample, name, numbers, table, note, either)

Sample sample(std::size_t numbers) {
  return {std::string("a\0\xff", 3), std::vector(numbers, 0.1), {{"key", {"x", ""}}}, "", "text"};
}

TEST(Packing, RefusesBytesThatAreCutOffOrTooLong) {
  const std::string bytes = pack(sample(200));
  EXPECT_EQ(unpack<Sample>(bytes), sample(200));
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(unpack<Sample>(bytes.substr(0, size)), DamagedMessage);
  EXPECT_THROW(unpack<Sample>(bytes + "x"), DamagedMessage);
}

TEST(Child, ExchangesMessagesThatAreLargerThanItsSocket) {
  Child<Sample, Sample> child({},
                              [](Parent<Sample, Sample>& parent) { parent.send(parent.receive().value()); });
  child.send(sample(100'000));
  EXPECT_EQ(child.receive_all(), std::vector{sample(100'000)});
  EXPECT_FALSE(child.death());
}

TEST(Child, RethrowsAnInputErrorAsSuch) {
  EXPECT_THROW(run_in_child("the child", [](Activity&) -> int { throw InputError("bad"); }), InputError);
  EXPECT_THROW(run_in_child("the child", [](Activity&) -> int { throw std::logic_error("bug"); }),
               std::runtime_error);
}

TEST(Child, BlamesACrashOnTheFileThatItWasLoading) {
  const auto load = [](Activity& activity) -> int {
    activity.set_loading("a.so: cannot load the library");
    std::_Exit(3);
  };
  try {
    run_in_child("the child", load);
    FAIL();
  } catch (const InputError& error) {
    EXPECT_STREQ(error.what(),
                 "a.so: cannot load the library: the process that loaded it exited with status 3");
  }
}

TEST(Child, KeepsTheRepliesThatCameBeforeACrashInAKernel) {
  Child<int> child({.timeout = 600}, [](Parent<int>& parent) {
    parent.send(1);
    parent.activity().enter(Phase::kernel);
    std::raise(SIGSEGV);
  });
  EXPECT_EQ(child.receive_all(), std::vector{1});
  EXPECT_EQ(child.death().value().check, Check::crash);
}

TEST(Child, IsKilledWhenAKernelHangs) {
  Child<int> child({.timeout = 0.01}, [](Parent<int>& parent) {
    parent.activity().enter(Phase::kernel);
    for (;;) pause();
  });
  EXPECT_FALSE(child.receive());
  EXPECT_EQ(child.death().value().check, Check::timeout);
}

}  // namespace
}  // namespace crossref::harness
