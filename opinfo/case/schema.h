// An op's signature, as plain data, and the binding of a case's arguments to it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

struct Parameter {
  enum class Kind : uint8_t {
    tensor,
    integer,
    real,
    boolean,
    scalar,
    word,
    dtype,
    memory_format,
    layout,
    device,
    other
  };

  std::string name;
  std::string type;         ///< As the schema spells it, for messages.
  Kind kind = Kind::other;  ///< Of the items, if it is a list.
  bool optional = false;
  bool list = false;
  bool optional_items = false;
  int fixed_length = 0;  ///< 2 for `int[2]`, which also takes one int for both.
  std::optional<Value> default_value;
  bool written = false;    ///< `Tensor(a!)`
  bool is_out = false;     ///< It is both written and keyword-only.
  bool may_alias = false;  ///< `Tensor(a)` or `Tensor(a!)`
  bool keyword_only = false;
};

struct Schema {
  std::string name;
  std::vector<Parameter> parameters;
  /// For each return value, the name of the written parameter that it returns, or an empty string.
  std::vector<std::string> returns;
  bool returns_list = false;  ///< Its only return is a list.

  [[nodiscard]] const Parameter* find(std::string_view parameter) const;
};

/// The names that MemoryFormat arguments take, in the order of LibTorch's enum.
const std::vector<std::string>& memory_format_names();

/// Converts the value to the parameter's type, in its canonical spelling. Throws an InputError that mentions
/// `place`.
Value bind_value(const Parameter& parameter, const Value& value, const std::string& place);

/// Returns one value for each parameter, in the schema's order, with defaults filled in. Throws InputError.
Arguments bind_arguments(const Schema& schema, const Arguments& given, const std::string& origin);

}  // namespace crossref::inline opinfo
