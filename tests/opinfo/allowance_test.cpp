#include "opinfo/allowance.h"

#include <gmock/gmock.h>

#include "base/file_bytes.h"
#include "base/text.h"

namespace crossref::allowance_test {
namespace {

TEST(Allowances, TheTableIsInTheOrderOfTheEnumeration) {
  for (const AllowanceInfo& info : all_allowances()) EXPECT_EQ(name(info.allowance), info.name);
}

TEST(Allowances, TheManualGivesEachWithItsReason) {
  const std::string page(FileBytes(CROSSREF_DOCS "/allowances.md").view());
  for (const AllowanceInfo& info : all_allowances())
    EXPECT_THAT(page, testing::HasSubstr(text("| `{}` | {} |", info.name, info.reason)));
}

}  // namespace
}  // namespace crossref::allowance_test
