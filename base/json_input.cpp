#include "base/json_input.h"

#include <algorithm>
#include <cmath>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

std::string plain_key(std::string_view key) {
  if (std::ranges::all_of(key, [](char letter) { return letter >= '_'; })) return std::string(key);
  std::string plain = lowercase(key.substr(0, key.find_last_not_of(' ') + 1));
  plain.erase(0, plain.find_first_not_of(' '));
  std::ranges::replace(plain, '-', '_');
  std::ranges::replace(plain, ' ', '_');
  return plain;
}

std::string child(const std::string& path, std::string_view key) {
  return path.empty() ? std::string(key) : (path + '.').append(key);
}

}  // namespace

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::optional<Field> Members::find(std::string_view key) const {
  const auto found = std::ranges::find_if(values_, [&](const auto& member) { return member.first == key; });
  if (found == values_.end() || found->second->is_null()) return std::nullopt;
  return Field(*found->second, *origin_, child(path_, key));
}

Field Members::at(std::string_view key) const {
  if (std::optional<Field> field = find(key)) return *std::move(field);
  Field(*object_, *origin_, path_).fail(text("\"{}\" is missing", key));
}

Field::Field(const Json& json, const std::string& origin, std::string path)
    : json_(&json), origin_(&origin), path_(std::move(path)) {}

std::string Field::place() const { return path_.empty() ? *origin_ : text("{}: {}", *origin_, path_); }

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
  const auto found = std::ranges::find(known, plain_key(word()));
  if (found == known.end()) fail(unknown_name(kind, word(), known));
  return found - known.begin();
}

std::vector<Field> Field::items() const {
  if (!json_->is_array()) expected("a list");
  std::vector<Field> fields;
  fields.reserve(json_->size());
  for (const Json& item : *json_) fields.emplace_back(item, *origin_, text("{}[{}]", path_, fields.size()));
  return fields;
}

std::vector<Field> Field::one_or_many() const {
  return json_->is_array() ? items() : std::vector<Field>{*this};
}

std::vector<std::pair<std::string, Field>> Field::entries() const {
  if (!json_->is_object()) expected("an object");
  std::vector<std::pair<std::string, Field>> fields;
  fields.reserve(json_->size());
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>())
    fields.emplace_back(key, Field(value, *origin_, child(path_, key)));
  return fields;
}

Members Field::members(const std::vector<std::string>& known) const {
  return members_among(std::vector<std::string_view>(known.begin(), known.end()));
}

Members Field::members(std::initializer_list<std::string_view> known) const { return members_among(known); }

Members Field::members_among(std::span<const std::string_view> known) const {
  if (!json_->is_object()) expected("an object");
  Members members;
  members.object_ = json_;
  members.origin_ = origin_;
  members.path_ = path_;
  members.values_.reserve(json_->size());
  for (const auto& [spelling, value] : json_->get_ref<const Json::object_t&>()) {
    const std::string plain = plain_key(spelling);
    const std::string_view key = plain;
    if (key == "comment" || key == "_comment" || key == "$schema") continue;
    if (std::ranges::find(known, key) == known.end())
      fail(unknown_name("key", spelling, std::vector<std::string>(known.begin(), known.end())));
    if (std::ranges::any_of(members.values_, [&](const auto& member) { return member.first == key; }))
      fail(text("the key '{}' stands twice", key));
    members.values_.emplace_back(key, &value);
  }
  return members;
}

void Field::require_format(int64_t latest) const {
  if (!json_->is_object()) expected("an object");
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) {
    if (plain_key(key) != "format") continue;
    const Field field(value, *origin_, child(path_, key));
    if (field.integer(1) > latest) {
      field.fail(
          text("format {} is newer than this crossref, which reads up to {}", field.integer(), latest));
    }
    return;
  }
  fail(text("\"format\" is missing; add \"format\": {}", latest));
}

}  // namespace crossref::inline base
