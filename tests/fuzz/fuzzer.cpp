// libFuzzer's entry points. The environment variable READER names the reader.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>

#include "tests/fuzz/readers.h"

extern "C" std::size_t LLVMFuzzerMutate(uint8_t* data, std::size_t size, std::size_t most);

namespace {

using Json = nlohmann::ordered_json;

void list_values(Json& json, std::vector<Json*>& all) {
  all.push_back(&json);
  if (!json.is_structured()) return;
  for (Json& item : json) list_values(item, all);
}

void change_one_value(Json& root, std::minstd_rand& random) {
  static const Json edges = Json::parse(R"([0, 1, -1, 2, 65, 2147483648, 4294967296, 4611686018427387904,
    9223372036854775807, -9223372036854775808, 18446744073709551615, 0.5, 1e300, -1e300, 1e-320,
    "", "nan", "-inf", "*", "<&>", null, true, [], {}, [[]], [0], [-1]])");
  std::vector<Json*> all;
  list_values(root, all);
  Json& value = *all[random() % all.size()];
  const unsigned way = random() % 4;
  if (way == 0 && value.is_structured() && !value.empty()) {
    value.erase(std::next(value.begin(), static_cast<long>(random() % value.size())));
  } else if (way == 1 && value.is_array() && !value.empty()) {
    value.push_back(Json(value[random() % value.size()]));
  } else if (way <= 1 && value.is_string()) {
    std::string word = value;
    const std::size_t size = word.size();
    word.resize(size + 16);
    word.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(word.data()), size, word.size()));
    value = word;
  } else if (way == 2) {
    std::shuffle(all.begin(), all.end(), random);
    const auto alike = std::find_if(all.begin(), all.end(),
                                    [&](const Json* other) { return other->type() == value.type(); });
    value = Json(**alike);
  } else {
    value = edges[random() % edges.size()];
  }
}

/// Replaces a word of PTX, which begins after a blank or a mark, or with a dot, by another of its kind.
std::string with_one_word_changed(std::string text, std::minstd_rand& random) {
  static const std::vector<std::string> edges[] = {
      {"0", "1", "-1", "33", "4096", "65536", "0x7fffffff", "0x100000000", "0x8000000000000000", "1e39"},
      {".pred",   ".b8",    ".s8",    ".u16",    ".s32", ".b64",    ".s64",    ".b128",
       ".f16",    ".f16x2", ".bf16",  ".f32",    ".f64", ".b32.v4", ".b64.v2", ".param",
       ".shared", ".local", ".const", ".global", ".reg", ".x",      ".h1",     ""},
      {"_", "test", "inputs", "%tid", "%clock64", "{%t, %t}", "{}", "[%in]", "!%t", "-%t", "%t|%t", "0"}};
  constexpr const char* letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_%$";
  const auto any_word = [&] {
    const std::size_t end = std::min(text.find_first_not_of(letters, random() % text.size()), text.size());
    const std::size_t before = end == 0 ? std::string::npos : text.find_last_not_of(letters, end - 1);
    const std::size_t begin = before != std::string::npos && text[before] == '.' ? before : before + 1;
    return std::pair(begin, end - begin);
  };
  const auto kind_at = [&](std::size_t at) {
    return text[at] >= '0' && text[at] <= '9' ? 0 : text[at] == '.' ? 1 : 2;
  };
  const auto [begin, length] = any_word();
  auto other = any_word();
  for (int tries = 0; tries < 8 && kind_at(other.first) != kind_at(begin); ++tries) other = any_word();
  const std::vector<std::string>& alike = edges[kind_at(begin)];
  return text.replace(
      begin, length,
      random() % 2 == 0 ? alike[random() % alike.size()] : text.substr(other.first, other.second));
}

}  // namespace

/// Most changes keep the text JSON or PTX, so that they get past the parser.
extern "C" std::size_t LLVMFuzzerCustomMutator(uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  std::minstd_rand random(seed);
  Json root = Json::parse(data, data + size, nullptr, /*allow_exceptions=*/false);
  const std::string text(data, data + size);
  if ((root.is_discarded() && !text.starts_with(".version")) || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, most);
  if (!root.is_discarded()) change_one_value(root, random);
  const std::string changed = root.is_discarded() ? with_one_word_changed(text, random)
                                                  : root.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (changed.size() > most) return size;
  return std::ranges::copy(changed, data).out - data;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, std::size_t size) {
  static const char* const reader = std::getenv("READER");
  crossref::fuzz::feed(reader != nullptr ? reader : "case", {reinterpret_cast<const char*>(data), size});
  return 0;
}
