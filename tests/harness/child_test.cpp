#include "base/child.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace crossref {
namespace {

std::string openmp_registration() {
  return "/dev/shm/__KMP_REGISTERED_LIB_" + std::to_string(getpid()) + "_" + std::to_string(getuid());
}

/// Leaves the file as LLVM's OpenMP does when a kill interrupts it, and sends its name.
void start_to_register(Channel& channel) {
  const std::ofstream empty(openmp_registration());
  channel.send('F', openmp_registration());
  channel.receive();
}

// An empty file gives SIGBUS to the next process with that ID.
TEST(Child, LeavesNoOpenMpRegistrationHoweverItEnds) {
  for (const bool is_waited_for : {false, true}) {
    std::optional<Child> child(std::in_place, start_to_register);
    const std::string file = child->channel().receive().value().body;
    ASSERT_TRUE(std::filesystem::exists(file));
    if (is_waited_for) {
      child->channel().send('Q');
      EXPECT_EQ(child->wait(), "exited with status 0");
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
  Child child([](const Channel& channel) {
    channel.send(std::filesystem::exists(openmp_registration()) ? 'Y' : 'N');
  });
  plants = false;
  EXPECT_EQ(child.channel().receive().value().kind, 'N');
}

}  // namespace
}  // namespace crossref
