// The simulator in a program that has ThreadSanitizer's hooks.
#include <gmock/gmock.h>

#include "tests/sim/specimen.h"

extern "C" void __tsan_read4(void*) {}

namespace crossref::sim::test {
namespace {

TEST(Simulator, DeclinesWhenAnotherLibraryHasItsHooks) {
  const Outcome outcome = simulate({}, [] { specimens().at(0).run(); });
  EXPECT_THAT(outcome.declined, testing::HasSubstr("ThreadSanitizer"));
  EXPECT_EQ(outcome.launches, 0);
}

}  // namespace
}  // namespace crossref::sim::test
