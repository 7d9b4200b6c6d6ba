#include "opinfo/like_name.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/input_error.h"

namespace crossref::inline opinfo {
namespace {

template <class T>
std::optional<T> whole_word_as(const std::string& word) {
  T number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

Value value_of(const Parameter& parameter, const std::string& word) {
  if (const std::optional<int64_t> number = enum_value(parameter, word)) return *number;
  if (const std::optional<int64_t> number = whole_word_as<int64_t>(word)) return *number;
  if (const std::optional<double> number = whole_word_as<double>(word)) return *number;
  if (word == "True" || word == "true") return true;
  if (word == "False" || word == "false") return false;
  return word == "None" ? Value() : Value(word);
}

}  // namespace

std::string liked_op(const std::string& like) { return like.substr(0, like.find('(')); }

std::vector<Implied> stated_values(const std::string& like, const Schema& model) {
  const std::size_t open = like.find('(');
  if (open == std::string::npos) return {};
  if (!like.ends_with(')')) throw InputError(text("--like {}: expected OP(NAME=VALUE, ...)", like));
  std::string inner = like.substr(open + 1, like.size() - open - 2);
  std::erase_if(inner, [](char c) { return c == ' ' || c == '"' || c == '\''; });
  std::vector<Implied> values;
  std::istringstream items(inner);
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t equals = item.find('=');
    const Parameter* parameter = equals == std::string::npos ? nullptr : model.find(item.substr(0, equals));
    if (parameter == nullptr) {
      throw InputError(
          text("--like {}: expected NAME=VALUE for an argument of {}, got '{}'", like, model.name, item));
    }
    Value value = bind_value(*parameter, value_of(*parameter, item.substr(equals + 1)), "--like " + like);
    values.push_back({parameter->name, [value](const Arguments&) { return value; }});
  }
  return values;
}

std::vector<std::string> enum_words(const Parameter& parameter) {
  if (parameter.kind != Parameter::Kind::integer) return {};
  if (parameter.name == "reduction") return {"none", "mean", "sum"};
  if (parameter.name == "interpolation_mode") return {"bilinear", "nearest", "bicubic"};
  if (parameter.name == "padding_mode") return {"zeros", "border", "reflection"};
  return {};
}

std::optional<int64_t> enum_value(const Parameter& parameter, std::string_view word) {
  const std::vector<std::string> words = enum_words(parameter);
  const auto found = std::ranges::find(words, word);
  return found == words.end() ? std::nullopt : std::optional<int64_t>(found - words.begin());
}

}  // namespace crossref::inline opinfo
