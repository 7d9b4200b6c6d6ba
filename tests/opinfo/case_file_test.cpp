#include "opinfo/case/case_file.h"

#include <gmock/gmock.h>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/text.h"
#include "opinfo/case/safetensors.h"
#include "tests/support/property.h"

namespace crossref::case_file_test {
namespace {

using testing::HasSubstr;

constexpr std::string_view plain =
    R"({"format":1,"op":"aten::relu","seed":0,"args":{"self":{"dtype":"float32","sizes":[2],"values":["nan",1.5]}}})";

constexpr std::string_view every_field =
    R"({"format":1,"op":"my::op","like":"aten::add.Tensor","spec":"/specs/op.json","sample":"a/b","dtype":"float16","seed":18446744073709551615,)"
    R"("outcome":"either","settings":{"tf32":"true"},"args":{"a":{"dtype":"int64","sizes":[2,3],"strides":[1,2],"offset":4,)"
    R"("fill":{"kind":"integers","low":-9223372036854775808,"high":5,"scale":1.0},"patches":[{"start":-1,"count":2,"step":3,"value":7}],)"
    R"("fill_name":"self"},"b":[null,{"dtype":"int64","sizes":[],"view_of":"a","fill":{"kind":"choice","values":[1,2]}}],)"
    R"("c":{"dtype":"int64","sizes":[1],"from":{"op":"aten::argmax","args":{"dim":0},"output":1}},"d":[1,2.5,true,"x"]},)"
    R"("grads":[null,{"dtype":"float16","sizes":[2],"fill":"normal"}],"repeat":{"args":["a"],"times":3},)"
    R"("promises":[{"dtype":"float16","sizes":[2,3],"strides":[1,2],"finite":true},{}]})";

std::string rewritten(std::string_view content) {
  return write_case(parse_cases(std::string(content), "c.json").at(0));
}

std::string error_of(const std::string& content) {
  try {
    parse_cases(content, "c.json");
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

std::string tensor_error(const std::string& tensor) {
  return error_of(
      text(R"({{"format": 1, "op": "relu", "args": {{"self": {{"dtype": "int8", {}}}}}}})", tensor));
}

TEST(Safetensors, Complex128IsStoredInADtypeThatTheFormatHas) {
  std::vector<std::byte> bytes(48);
  bytes[40] = std::byte{7};
  const std::string content =
      write_safetensors({{"z", DType::complex128, {3}, bytes}, {"x", DType::float64, {3, 2}, bytes}});
  EXPECT_THAT(content, HasSubstr(R"("z":{"dtype":"F64","shape":[3,2])"));
  const MemoryFile file("new.safetensors", content);
  EXPECT_EQ(read_stored({"new.safetensors", "z"}, DType::complex128, {3}), bytes);
  EXPECT_EQ(describe_stored({"new.safetensors", "x"}).dtype, DType::float64);

  const std::string header = R"({"z":{"dtype":"C128","shape":[1],"data_offsets":[0,16]}})";
  const std::string earlier =
      static_cast<char>(header.size()) + std::string(7, 0) + header + std::string(16, 0);
  const MemoryFile earlier_file("earlier.safetensors", earlier);
  EXPECT_EQ(describe_stored({"earlier.safetensors", "z"}).dtype, DType::complex128);
}

TEST(CaseFile, KeepsEveryField) { EXPECT_EQ(rewritten(every_field), every_field); }

TEST(CaseFile, OrdinaryVariantsReadAsCleanFiles) {
  EXPECT_EQ(rewritten("\xef\xbb\xbf// a note\r\n{\"Format\": 1, /* } */ \"OP\": "
                      "\"torch.ops.aten.relu.default\",\r\n# more\r\n"
                      "\"args\": {\"self\": {\"dtype\": \"torch.Float\", \"sizes\": [2,], \"values\": [NaN, "
                      "1.5],},},}\r\n"),
            plain);
}

TEST(CaseFile, HoldsOneCaseALineOrAList) {
  EXPECT_EQ(parse_cases(text("{0}\n\n{0}\n", plain), "c.jsonl").at(1).origin, "c.jsonl:3");
  EXPECT_EQ(parse_cases(text("[{0}, {0}]", plain), "c.json").size(), 2);
}

TEST(CaseFile, ALargeFileReadsAsASmallOneDoes) {
  constexpr int count = 6000;
  std::string lines;
  for (int i = 0; i < count; ++i) lines += text("{}\n", plain);
  ASSERT_GT(lines.size(), 1 << 19);
  const std::vector<Case> cases = parse_cases(lines, "c.jsonl");
  ASSERT_EQ(cases.size(), count);
  for (int i = 0; i < count; ++i) ASSERT_EQ(cases[i].origin, text("c.jsonl:{}", i + 1));
  EXPECT_EQ(parse_cases(text("/*\n{}*/{}", lines, plain), "c.jsonl").size(), 1);
  EXPECT_THAT(error_of(lines + "{\"format\": 1}"), HasSubstr(text("c.json:{}", count + 1)));
}

TEST(CaseFile, ErrorsNameThePlaceAndTheCause) {
  EXPECT_EQ(tensor_error(R"("sizes": [2, -3])"),
            "c.json: args.self.sizes[1]: expected a number that is not negative, got -3");
  EXPECT_EQ(tensor_error(R"("size": [2])"), "c.json: args.self: unknown key 'size'; did you mean 'sizes'?");
  EXPECT_THAT(tensor_error(R"("sizes": [3], "strides": [9223372036854775807])"),
              HasSubstr("args.self.strides: the strides and offset overflow"));
  EXPECT_THAT(tensor_error(R"("sizes": [4294967296, 0, 4294967296])"),
              HasSubstr("args.self.sizes: the product of the sizes overflows"));
  EXPECT_THAT(tensor_error(R"("sizes": [1000000, 1000000], "strides": [0, 0])"),
              HasSubstr("past the memory limit"));
  EXPECT_THAT(tensor_error(R"("sizes": [2], "strides": [1, 1])"), HasSubstr("2 strides for 1 sizes"));
  EXPECT_THAT(tensor_error(R"("sizes": [2], "values": [128])"), HasSubstr("values[0]: expected at most 127"));
  EXPECT_THAT(tensor_error(R"("sizes": [2], "values": [])"), HasSubstr("the list is empty"));
  EXPECT_THAT(tensor_error(R"("sizes": [2], "values": [1, 2, 3])"), HasSubstr("3 values for 2 elements"));
  EXPECT_THAT(tensor_error(R"("sizes": [2], "fill": "nromal")"), HasSubstr("did you mean 'normal'"));
  EXPECT_THAT(tensor_error(R"("sizes": [2], "sizes": [3])"), HasSubstr("the key 'sizes' appears twice"));
  EXPECT_THAT(error_of("{\n \"format\": 1\n \"op\": 2}"), HasSubstr("c.json: line 3, column 5"));
  EXPECT_THAT(error_of(R"({"format": 2, "new_key": 0})"), HasSubstr("format 2 is newer"));
  EXPECT_THAT(error_of(std::string(100000, '[')), HasSubstr("line 1, column 33: nested more than 32"));
  EXPECT_THAT(error_of(" \n"), HasSubstr("the file is empty"));
}

TEST(CaseFile, EveryCutIsReportedAsOne) {
  for (std::size_t length = 1; length < every_field.size(); ++length) {
    ASSERT_THAT(error_of(std::string(every_field.substr(0, length))), HasSubstr("cut off")) << length;
  }
}

TEST(CaseFile, ADamagedFileIsRefusedOrReadsBackTheSame) {
  const auto property = [] {
    std::string content(every_field);
    const std::string letters = "{}[]\",:-.0199eE\\/#*\n tfn\xff";
    for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
      content[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, content.size()))] =
          *rc::gen::elementOf(letters);
    }
    const std::string error = error_of(content);
    if (error == "no error") {
      RC_ASSERT(rewritten(rewritten(content)) == rewritten(content));
    } else {
      RC_ASSERT(error.starts_with("c.json"));
    }
  };
  EXPECT_TRUE(holds(property));
}

}  // namespace
}  // namespace crossref::case_file_test
