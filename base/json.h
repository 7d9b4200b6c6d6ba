// The JSON value type that crossref reads and writes.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace crossref::inline base {

/// The members of an object, in the order in which they were added. When the library's ordered_map grows, it
/// makes a deep copy of every value, which is a large part of the time to parse. This one moves them.
template <class Key, class Value, class... Rest>
struct JsonObject : nlohmann::ordered_map<Key, Value, Rest...> {
  using Map = nlohmann::ordered_map<Key, Value, Rest...>;
  using Map::Map;

  Value& operator[](const Key& key) {
    if (this->size() == this->capacity()) {
      typename Map::Container larger;
      larger.reserve(2 * this->size() + 4);
      for (auto& member : *this) larger.emplace_back(member.first, std::move(member.second));
      this->swap(larger);
    }
    return Map::operator[](key);
  }
};

using Json = nlohmann::basic_json<JsonObject>;

/// Writes one line. Bytes that are not UTF-8, which a kernel's message may contain, become U+FFFD.
std::string dump(const Json& json);

/// The message of one of the library's exceptions, without its error code and cut to 200 bytes.
std::string json_cause(const Json::exception& error);

}  // namespace crossref::inline base
