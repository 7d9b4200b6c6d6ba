// Takes typed values out of parsed JSON, and names the place of each one that is wrong.
//
// Keys match whatever their letter case, with '-' or ' ' in place of '_', and with spaces at their ends.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/file_bytes.h"
#include "base/json.h"

namespace crossref::inline base {

/// The message for a file that does not start as JSON does.
inline constexpr const char* not_json_text = "expected a JSON object, which starts with '{', in UTF-8 text";

/// Whether `spelling`, from a file, stands for the key or name `wanted`.
bool spells(std::string_view spelling, std::string_view wanted);

/// A value and its place. Each accessor throws InputError, with the place, if the value is of another type.
class Field {
 public:
  /// Both arguments must outlive the field and the fields that are taken from it.
  Field(const Json& json, const std::string& origin) : json_(&json), root_(&json), origin_(&origin) {}

  [[nodiscard]] const Json& json() const { return *json_; }
  [[nodiscard]] const std::string& origin() const { return *origin_; }
  /// For example, "case.json: args.self.sizes[1]".
  [[nodiscard]] std::string place() const;
  [[noreturn]] void fail(const std::string& cause) const;

  [[nodiscard]] std::string word() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] DType dtype() const;
  /// The index of this string in `known`. `kind` says in an error what the strings name.
  [[nodiscard]] std::size_t one_of(std::string_view kind, const std::vector<std::string>& known) const;
  /// The enumerator that this string names. `names` are in the order of the enumeration.
  template <class Enum>
  [[nodiscard]] Enum named(std::string_view kind, std::span<const std::string_view> names) const {
    return static_cast<Enum>(index_among(kind, names));
  }
  /// T is a string, a bool or a number, or an optional, a vector or a map from strings of such.
  template <class T>
  [[nodiscard]] T as() const;

  [[nodiscard]] std::vector<Field> items() const;
  /// A list's items, or else this value alone.
  [[nodiscard]] std::vector<Field> one_or_many() const;
  /// The members of an object whose keys the user chooses.
  [[nodiscard]] std::vector<std::pair<std::string, Field>> entries() const;

  /// An object's member. One that is null counts as absent.
  [[nodiscard]] std::optional<Field> find(std::string_view key) const;
  /// An object's member, which must be present.
  [[nodiscard]] Field at(std::string_view key) const;
  /// Assigns an object's member to `value`, which stays as it is if the member is absent.
  template <class T>
  void take(std::string_view key, T& value) const {
    if (const std::optional<Field> member = find(key)) value = member->as<T>();
  }
  /// Returns this object, once it has checked that it has no keys but these, "comment" and "$schema".
  [[nodiscard]] Field members(const std::vector<std::string>& known) const;
  [[nodiscard]] Field members(std::initializer_list<std::string_view> known) const;

  /// Fails unless this is an object whose "format" is one that this release reads. Call it before members(),
  /// so that the new keys of a later format are not reported as misspellings.
  void require_format(int64_t latest) const;

 private:
  [[noreturn]] void expected(std::string_view what) const;
  [[nodiscard]] const Json::object_t& object() const;
  [[nodiscard]] Field child(const Json& value, std::size_t position) const;
  [[nodiscard]] std::size_t index_among(std::string_view kind, std::span<const std::string_view> known) const;
  [[nodiscard]] Field members_among(std::span<const std::string_view> known) const;

  const Json* json_;
  const Json* root_;
  const std::string* origin_;
  /// The position of each step from the root, in LEB128. Few places are ever printed, and this form of a path
  /// needs no allocation.
  std::string steps_;
};

/// An object whose keys Field::members() has checked.
using Members = Field;

template <class T>
T Field::as() const {
  if constexpr (std::is_same_v<T, std::string>) {
    return word();
  } else if constexpr (std::is_same_v<T, bool>) {
    return flag();
  } else if constexpr (std::is_same_v<T, double>) {
    return number();
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return json_->is_number_unsigned() ? json_->get<uint64_t>() : integer(0);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else if constexpr (requires(T optional) { optional.has_value(); }) {
    return as<typename T::value_type>();
  } else if constexpr (requires { typename T::mapped_type; }) {
    T map;
    for (const auto& [key, value] : entries()) map[key] = value.template as<typename T::mapped_type>();
    return map;
  } else {
    const std::vector<Field> fields = items();
    T list;
    list.reserve(fields.size());
    for (const Field& item : fields) list.push_back(item.as<typename T::value_type>());
    return list;
  }
}

/// Calls `use` with each top-level value of the text in turn. A value's origin is `name`, followed by its
/// line if there are several. base/json_reader.h says which additions to JSON are accepted. Throws
/// InputError.
void for_each_document(std::string_view content, const std::string& name,
                       const std::function<void(const Field&)>& use);

}  // namespace crossref::inline base
