// The inputs on which the fuzzer has found a fault, as findings/READER/read_*, or refused_* if they are bad.
#include <gtest/gtest.h>

#include <filesystem>

#include "base/file_bytes.h"
#include "tests/fuzz/readers.h"

namespace crossref::fuzz {
namespace {

TEST(Fuzzing, EachFindingIsReadOrRefusedAsItsNameSays) {
  int count = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(CROSSREF_FINDINGS)) {
    if (!file.is_regular_file()) continue;
    const std::filesystem::path& path = file.path();
    SCOPED_TRACE(path);
    EXPECT_EQ(feed(path.parent_path().filename().string(), FileBytes(path).view()),
              path.filename().string().starts_with("read_"));
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace crossref::fuzz
