// Reads the JSON that users write, and says where it is wrong.
//
// A byte-order mark, UTF-16, CRLF, //, /* */ and # comments, trailing commas, Python's bare NaN and Infinity,
// and keys in another letter case all read as clean JSON does.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/file_bytes.h"

namespace crossref::inline base {

using Json = nlohmann::ordered_json;

/// Of one top-level value, which takes some twenty times that once it is parsed.
inline constexpr std::size_t max_value_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_nesting = 32;
inline constexpr std::size_t max_keys = 256;

/// Compact. Bytes that are not UTF-8, as a kernel's message may hold, become U+FFFD.
std::string dump(const Json& json);

/// The library's message without its code, and cut short.
std::string json_cause(const Json::exception& error);

/// What PowerShell's `>` writes, as plain JSON text. Nothing if the bytes are not UTF-16. Throws InputError.
std::optional<std::string> from_utf16(std::string_view bytes, const std::string& name);

class Field;

/// The members of an object, by their plain spelling.
class Members {
 public:
  [[nodiscard]] std::optional<Field> find(std::string_view key) const;
  /// Throws InputError if it is missing.
  [[nodiscard]] Field at(std::string_view key) const;

 private:
  friend class Field;
  const Json* object_ = nullptr;
  const std::string* origin_ = nullptr;
  std::string path_;
  std::vector<std::pair<std::string, const Json*>> values_;
};

/// A value and its place. Each accessor throws InputError, with the place, if the value is of another kind.
class Field {
 public:
  /// Both must outlive the field.
  Field(const Json& json, const std::string& origin, std::string path = "");

  [[nodiscard]] const Json& json() const { return *json_; }
  [[nodiscard]] const std::string& origin() const { return *origin_; }
  /// "case.json: args.self.sizes[1]"
  [[nodiscard]] std::string place() const;
  [[noreturn]] void fail(const std::string& cause) const;

  [[nodiscard]] std::string word() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] DType dtype() const;
  /// The index of this word in `known`, whatever its letter case.
  [[nodiscard]] std::size_t one_of(std::string_view kind, const std::vector<std::string>& known) const;

  [[nodiscard]] std::vector<Field> items() const;
  /// A list's items, or else this value alone.
  [[nodiscard]] std::vector<Field> one_or_many() const;
  /// An object whose keys the user chooses.
  [[nodiscard]] std::vector<std::pair<std::string, Field>> entries() const;
  /// An object that has no other keys than these, "comment" and "$schema".
  [[nodiscard]] Members members(const std::vector<std::string>& known) const;
  [[nodiscard]] Members members(std::initializer_list<std::string_view> known) const;

  /// Fails unless this is an object whose "format" is one that this release reads. Call it before members(),
  /// so that a later format is not mistaken for a misspelling.
  void require_format(int64_t latest) const;

 private:
  [[noreturn]] void expected(std::string_view what) const;
  [[nodiscard]] Members members_among(std::span<const std::string_view> known) const;

  const Json* json_;
  const std::string* origin_;
  std::string path_;
};

/// Calls `use` with each top-level value of the text in turn. Its origin is `name`, and its line if there are
/// several. Throws InputError.
void for_each_document(std::string_view content, const std::string& name,
                       const std::function<void(const Field&)>& use);

}  // namespace crossref::inline base
