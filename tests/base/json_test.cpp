#include <gmock/gmock.h>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/json_reader.h"
#include "base/text.h"

namespace crossref::json_test {
namespace {

using testing::StartsWith;

/// Each document as strict JSON, or else the error.
std::string outcome(std::string_view content, const std::function<void(const Field&)>& use = nullptr) {
  std::string all;
  try {
    for_each_document(content, "f", [&](const Field& field) {
      if (use) use(field);
      all += dump(field.json());
    });
  } catch (const InputError& error) {
    return error.what();
  }
  return all;
}

TEST(JsonReader, AcceptsCommentsTrailingCommasAndPythonsWords) {
  EXPECT_EQ(outcome("[NaN,-Infinity,Infinity, True/**/,False#\r,None, // ]\n]"),
            R"(["nan","-inf","inf",true,false,null])");
  EXPECT_EQ(outcome("\xef\xbb\xbf{\"a\": [1,],}\r\n\xef\xbb\xbf{}"), R"({"a":[1]}{})");
}

TEST(JsonReader, LeavesStringsAlone) {
  const std::string strict = R"(["NaN","# // /* ,]","\"","\\"])";
  EXPECT_EQ(outcome(strict), strict);
}

TEST(JsonReader, RefusesACommaThatFollowsNoValue) {
  for (const char* content : {"[,]", "{,}", "[1,,]", R"({"a":,})"})
    EXPECT_THAT(outcome(content), StartsWith("f: line 1, column ")) << content;
}

TEST(JsonReader, ErrorsGiveThePlaceInTheOriginalText) {
  EXPECT_THAT(outcome("[NaN, NaN, /* a */ ?]"), StartsWith("f: line 1, column 20: "));
  EXPECT_THAT(outcome("{}\r\n[/*\n*/\r ?]"), StartsWith("f: line 4, column 2: "));
  EXPECT_THAT(outcome("\xef\xbb\xbf[?]"), StartsWith("f: line 1, column 2: "));
  EXPECT_THAT(outcome("[1,\n 1e999]"), StartsWith("f: line 2, column 2: number overflow"));
  EXPECT_THAT(outcome("[\"a,\n\"b\"]"), StartsWith("f: line 1, column 5: a string is not closed"));
  EXPECT_EQ(outcome("[1, /* a"), "f: line 1, column 5: this comment is never closed");
}

TEST(JsonReader, AKeyMayNotRepeatWithinOneObject) {
  EXPECT_EQ(outcome("{\"a\": {\"b\": 1},\n\"\\u0061\": 2}"),
            "f: line 2, column 1: the key 'a' appears twice in one object");
  const std::string nested = R"({"a":{"a":1,"b":2},"b":[{"a":3},{"a":4}]})";
  EXPECT_EQ(outcome(nested), nested);
  const std::string name = "f";
  EXPECT_EQ(dump(JsonReader(R"({"a": 1, "a": 2})", name, RepeatedKeys::keep_last).value()), R"({"a":2})");
}

TEST(JsonReader, LimitsTheKeysOfAnObject) {
  std::string object = "{";
  for (std::size_t key = 0; key < max_keys; ++key) object += text("\"{}\":0,", key);
  EXPECT_THAT(outcome(object + "}"), StartsWith("{"));
  EXPECT_THAT(outcome(object + "\n\"more\":0}"),
              StartsWith("f: line 2, column 1: an object has more than 256"));
}

TEST(Field, NamesItsPlaceInALongList) {
  const Json json = {{"a", {{"b", std::vector<int>(20000)}}}};
  const std::string name = "f";
  const std::vector<Field> items = Field(json, name).at("a").at("b").items();
  for (const int index : {0, 127, 128, 16384, 19999})
    EXPECT_EQ(items[index].place(), text("f: a.b[{}]", index));
}

TEST(Field, TwoSpellingsOfOneKeyAreARepeat) {
  const auto check = [](const Field& field) {
    EXPECT_TRUE(field.members({"max_error"}).at("max_error").flag());
  };
  EXPECT_THAT(outcome(R"({" Max-Error": true, "comment": 0})", check), StartsWith("{"));
  EXPECT_EQ(outcome(R"({"max_error": true, "MAX ERROR": true})", check),
            "f: the key 'max_error' appears twice");
}

TEST(Field, RefusesIntegersThatDoNotFit) {
  const auto as_ints = [](const Field& field) { std::ignore = field.as<std::vector<int>>(); };
  EXPECT_THAT(outcome("[1, 2147483648]", as_ints), StartsWith("f: [1]: expected at most 2147483647"));
  EXPECT_THAT(outcome("[18446744073709551615]", as_ints), StartsWith("f: [0]: expected at most"));
  EXPECT_THAT(outcome("[18446744073709551616]", as_ints), StartsWith("f: [0]: expected a 64-bit integer"));
}

}  // namespace
}  // namespace crossref::json_test
