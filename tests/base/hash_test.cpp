#include "base/hash.h"

#include <gtest/gtest.h>

namespace crossref::hash_test {
namespace {

// Reports and journals store digests, so the values must not change.
TEST(Hash, IsXxh3WithoutASeed) {
  EXPECT_EQ(hex_digest(""), "2d06800538d394c2");
  EXPECT_EQ(hex_digest("abc"), "78af5f94892f3950");
}

}  // namespace
}  // namespace crossref::hash_test
