#include "base/json_input.h"

#include <algorithm>
#include <cmath>

#include "base/input_error.h"
#include "base/json_reader.h"
#include "base/text.h"

namespace crossref::inline base {

namespace {

bool spells_loosely(std::string_view spelling, std::string_view wanted) {
  while (spelling.ends_with(' ')) spelling.remove_suffix(1);
  while (spelling.starts_with(' ')) spelling.remove_prefix(1);
  const auto plain = [](char c) {
    return c == '-' || c == ' ' ? '_' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  };
  return std::ranges::equal(spelling, wanted, [&](char a, char b) { return a == b || plain(a) == plain(b); });
}

/// Most pairs are told apart by their first letters or their lengths, without a call.
[[gnu::always_inline]] inline bool is_spelling(std::string_view spelling, std::string_view wanted) {
  if (spelling.empty() || wanted.empty()) return spelling == wanted;
  if (spelling[0] >= 'a' && wanted[0] >= 'a' &&
      (spelling[0] != wanted[0] || (spelling.size() != wanted.size() && spelling.back() != ' ')))
    return false;
  return spelling == wanted || spells_loosely(spelling, wanted);
}

}  // namespace

bool spells(std::string_view spelling, std::string_view wanted) { return is_spelling(spelling, wanted); }

Field Field::child(const Json& value, std::size_t position) const {
  Field field = *this;
  field.json_ = &value;
  for (; position >= 128; position /= 128) field.steps_ += static_cast<char>(128 + position % 128);
  field.steps_ += static_cast<char>(position);
  return field;
}

std::string Field::place() const {
  std::string path;
  const Json* parent = root_;
  std::size_t position = 0;
  std::size_t weight = 1;
  for (const unsigned char byte : steps_) {
    position += byte % 128 * weight;
    weight *= 128;
    if (byte >= 128) continue;
    if (parent->is_array()) {
      path += text("[{}]", position);
      parent = &(*parent)[position];
    } else {
      const auto& [key, value] = std::span(parent->get_ref<const Json::object_t&>())[position];
      path.append(path.empty() ? "" : ".").append(key);
      parent = &value;
    }
    position = 0;
    weight = 1;
  }
  return path.empty() ? *origin_ : text("{}: {}", *origin_, path);
}

void Field::fail(const std::string& cause) const { throw InputError(text("{}: {}", place(), cause)); }

void Field::expected(std::string_view what) const {
  const std::string got =
      json_->is_structured() ? text("an {}", json_->type_name()) : dump(*json_).substr(0, 80);
  fail(text("expected {}, got {}", what, got));
}

std::string Field::word() const {
  if (!json_->is_string()) expected("a string");
  return json_->get<std::string>();
}

bool Field::flag() const {
  if (!json_->is_boolean()) expected("true or false");
  return json_->get<bool>();
}

int64_t Field::integer(int64_t least, int64_t most) const {
  const bool is_whole_float = json_->is_number_float() && std::abs(json_->get<double>()) < 0x1p53 &&
                              json_->get<double>() == std::trunc(json_->get<double>());
  if (!json_->is_number_integer() && !is_whole_float) expected("a 64-bit integer");
  const auto value = json_->get<int64_t>();
  if (value > most || (json_->is_number_unsigned() && value < 0)) expected(text("at most {}", most));
  if (value < least) expected(least == 0 ? "a number that is not negative" : text("at least {}", least));
  return value;
}

double Field::number() const {
  if (!json_->is_number()) expected("a number");
  return json_->get<double>();
}

DType Field::dtype() const {
  const std::optional<DType> dtype = parse_dtype(word());
  if (!dtype) fail(unknown_name("dtype", word(), dtype_names()));
  return *dtype;
}

std::size_t Field::one_of(std::string_view kind, const std::vector<std::string>& known) const {
  return index_among(kind, std::vector<std::string_view>(known.begin(), known.end()));
}

std::size_t Field::index_among(std::string_view kind, std::span<const std::string_view> known) const {
  const std::string spelling = word();
  const auto found =
      std::ranges::find_if(known, [&](std::string_view name) { return is_spelling(spelling, name); });
  if (found == known.end()) fail(unknown_name(kind, spelling, {known.begin(), known.end()}));
  return found - known.begin();
}

std::vector<Field> Field::items() const {
  if (!json_->is_array()) expected("a list");
  std::vector<Field> fields;
  fields.reserve(json_->size());
  for (const Json& item : *json_) fields.push_back(child(item, fields.size()));
  return fields;
}

std::vector<Field> Field::one_or_many() const {
  return json_->is_array() ? items() : std::vector<Field>{*this};
}

const Json::object_t& Field::object() const {
  if (!json_->is_object()) expected("an object");
  return json_->get_ref<const Json::object_t&>();
}

std::vector<std::pair<std::string, Field>> Field::entries() const {
  std::vector<std::pair<std::string, Field>> fields;
  fields.reserve(object().size());
  for (const auto& [key, value] : object()) fields.emplace_back(key, child(value, fields.size()));
  return fields;
}

std::optional<Field> Field::find(std::string_view key) const {
  const Json::object_t& all = object();
  const auto found =
      std::ranges::find_if(all, [&](const auto& member) { return is_spelling(member.first, key); });
  if (found == all.end() || found->second.is_null()) return std::nullopt;
  return child(found->second, found - all.begin());
}

Field Field::at(std::string_view key) const {
  if (std::optional<Field> field = find(key)) return *std::move(field);
  fail(text("\"{}\" is missing", key));
}

Field Field::members(const std::vector<std::string>& known) const {
  return members_among(std::vector<std::string_view>(known.begin(), known.end()));
}

Field Field::members(std::initializer_list<std::string_view> known) const { return members_among(known); }

Field Field::members_among(std::span<const std::string_view> known) const {
  const Json::object_t& all = object();
  for (auto member = all.begin(); member != all.end(); ++member) {
    const auto is_it = [&](std::string_view key) { return is_spelling(member->first, key); };
    const auto key = std::ranges::find_if(known, is_it);
    if (key == known.end()) {
      if (is_it("comment") || is_it("_comment") || is_it("$schema")) continue;
      fail(unknown_name("key", member->first, {known.begin(), known.end()}));
    }
    if (std::any_of(all.begin(), member,
                    [&](const auto& earlier) { return is_spelling(earlier.first, *key); }))
      fail(text("the key '{}' appears twice", *key));
  }
  return *this;
}

void Field::require_format(int64_t latest) const {
  const std::optional<Field> format = find("format");
  if (!format) fail(text("\"format\" is missing; add \"format\": {}", latest));
  if (format->integer(1) > latest)
    format->fail(
        text("format {} is newer than this crossref, which reads up to {}", format->integer(), latest));
}

void for_each_document(std::string_view content, const std::string& name,
                       const std::function<void(const Field&)>& use) {
  JsonReader reader(content, name);
  if (reader.at_end()) throw InputError(text("{}: the file is empty", name));
  for (bool is_first = true; !reader.at_end(); is_first = false) {
    if (!reader.is_at('{') && !reader.is_at('[')) reader.fail(not_json_text);
    const std::size_t line = reader.line();
    const Json json = reader.value();
    const std::string origin = is_first && reader.at_end() ? name : text("{}:{}", name, line);
    use(Field(json, origin));
  }
}

}  // namespace crossref::inline base
