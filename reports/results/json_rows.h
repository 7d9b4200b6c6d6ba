// Takes values from the objects of a stored report. A later release may add keys, so others are passed over.
#pragma once

#include <algorithm>
#include <array>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/json_whole.h"
#include "base/text.h"

namespace crossref::inline reports {

/// Throws InputError unless the text is one JSON object.
inline Json parse_object(std::string_view content) {
  try {
    Json json = Json::parse(content, nullptr, true, /*ignore_comments=*/true);
    if (!json.is_object()) throw InputError(text("expected an object, got {}", json.type_name()));
    return json;
  } catch (const Json::exception& error) {
    throw InputError(json_cause(error));
  }
}

/// Throws InputError, which names the key, for a value of another type.
template <class T>
std::optional<T> optional_member(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return std::nullopt;
  try {
    if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      for (const Json& item : *found) whole_number(item);
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      whole_number<T>(*found);
    }
    return found->get<T>();
  } catch (const std::range_error& error) {
    throw InputError(text("{}: {}", key, error.what()));
  } catch (const Json::exception& error) {
    throw InputError(text("{}: {}", key, json_cause(error)));
  }
}

template <class T>
T member(const Json& object, const char* key) {
  if (std::optional<T> value = optional_member<T>(object, key)) return *std::move(value);
  throw InputError(text("\"{}\" is missing", key));
}

/// Leaves `value` as it is if the key is absent.
template <class T>
void take_member(const Json& object, const char* key, T& value) {
  if (std::optional<T> found = optional_member<T>(object, key)) value = *std::move(found);
}

/// An absent list is empty.
inline const Json& list_member(const Json& object, const char* key) {
  static const Json none = Json::array();
  const auto found = object.find(key);
  if (found != object.end() && !found->is_array()) throw InputError(text("{}: expected a list", key));
  return found == object.end() ? none : *found;
}

template <class Enum, std::size_t size>
Enum from_name(std::string_view kind, const std::array<std::string_view, size>& names,
               const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError(unknown_name(kind, name, {names.begin(), names.end()}));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace crossref::inline reports
