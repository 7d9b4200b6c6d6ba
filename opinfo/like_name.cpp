#include "opinfo/like_name.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

#include "base/input_error.h"
#include "opinfo/samples/adapt.h"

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

constexpr std::array<std::string_view, 2> kinds_of_variants = {"scales=", "ranks="};

/// The variant that a sample's name gives, or an empty string.
std::string variant_of(const std::string& sample) {
  for (const std::string_view kind : kinds_of_variants) {
    const std::size_t at = sample.find(text("/{}", kind));
    if (at != std::string::npos) return sample.substr(at + 1, sample.find('/', at + 1) - at - 1);
  }
  return "";
}

/// Keeps only the samples of this variant. Returns false if the op has no variants of its kind.
bool select_variant(const std::string& like, const std::string& variant, OpInfo& record) {
  const auto is_its_kind = [&](std::string_view kind) { return variant.starts_with(kind); };
  if (!record.samples || std::ranges::none_of(kinds_of_variants, is_its_kind)) return false;
  // A generator that predicts results has no variants.
  Sampler all({.dtype = record.dtypes.at(0), .predict = [](auto&&...) { return std::vector<TensorSpec>(8); }},
              record.name, record.writes);
  record.samples(all);
  std::vector<std::string> known;
  for (const Sample& sample : all.samples()) {
    const std::string own = variant_of(sample.name);
    if (!own.empty() && std::ranges::count(known, own) == 0) known.push_back(own);
  }
  if (known.empty()) return false;
  if (std::ranges::count(known, variant) == 0)
    throw InputError(text("--like {}: expected one of {}", like, join(known, ", ")));
  record.samples =
      adapted(record.samples, [variant](Sample& sample) { return variant_of(sample.name) == variant; });
  // The invalid calls may be of another variant, whose rules the kernel does not know.
  record.invalid = nullptr;
  return true;
}

}  // namespace

std::string liked_op(const std::string& like) { return like.substr(0, like.find('(')); }

void apply_stated(const std::string& like, const Schema& model, OpInfo& record) {
  const std::size_t open = like.find('(');
  if (open == std::string::npos) return;
  if (!like.ends_with(')')) throw InputError(text("--like {}: expected OP(NAME=VALUE, ...)", like));
  std::string inner = like.substr(open + 1, like.size() - open - 2);
  std::erase_if(inner, [](char c) { return c == ' ' || c == '"' || c == '\''; });
  std::vector<Implied> values;
  std::istringstream items(inner);
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t equals = item.find('=');
    const Parameter* parameter = equals == std::string::npos ? nullptr : model.find(item.substr(0, equals));
    if (parameter == nullptr && select_variant(like, item, record)) continue;
    if (parameter == nullptr) {
      throw InputError(
          text("--like {}: expected NAME=VALUE for an argument of {}, got '{}'", like, model.name, item));
    }
    Value value = bind_value(*parameter, value_of(*parameter, item.substr(equals + 1)), "--like " + like);
    values.push_back({parameter->name, [value](const Arguments&) { return value; }});
  }
  record.implied.insert(record.implied.begin(), values.begin(), values.end());
}

void add_variant(Sampler& s, const std::string& variant, const Generator& samples) {
  const std::size_t first = s.samples().size();
  samples(s);
  for (std::size_t i = first; i < s.samples().size(); ++i) {
    std::string& name = s.samples()[i].name;
    // These kinds are named in two parts.
    const bool is_long =
        name.starts_with("mix/") || name.starts_with("crossed/") || name.starts_with("special_values/");
    name.insert(std::min(name.find('/', is_long ? name.find('/') + 1 : 0), name.size()), "/" + variant);
  }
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
