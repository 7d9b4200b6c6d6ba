// Selects cases by what they are like, as the key "tags" of a table's entry does:
//
//   {"axis": "layout", "out.layout": ["sliced", "padded"], "self.elements": ">=64", "alpha.is": "!1"}
//
// Every key must hold, and a list means any of its items. docs/formats.md lists the keys.
#pragma once

#include <string>
#include <vector>

#include "opinfo/case/tags.h"

namespace crossref::inline base {
class Field;
}

namespace crossref::inline reports {

/// The first two describe the case, the last an argument that is no tensor, and the others a tensor.
enum class Facet : uint8_t { axis, size, layout, values, holds, sizes, rank, elements, is };

/// One key of a filter.
struct TagCondition {
  Facet facet{};
  std::string argument;  ///< A glob. It is enough that one argument which it matches meets the condition.
  /// Globs, or bounds for a number. One must match, and none of those that start with '!' may.
  std::vector<std::string> words;

  /// "self.layout"
  [[nodiscard]] std::string key() const;
  [[nodiscard]] bool holds_for(const Tags& tags) const;

  auto operator<=>(const TagCondition&) const = default;
};

using TagConditions = std::vector<TagCondition>;

bool all_hold(const TagConditions& conditions, const Tags& tags);

struct TagFilter {
  std::vector<TagConditions> alternatives;

  [[nodiscard]] bool selects(const Tags& tags) const;
  /// The filter as JSON, as a table would have it.
  [[nodiscard]] std::string json() const;
};

/// Reads an object, or a list of objects of which one must hold. Throws InputError.
TagFilter read_tag_filter(const Field& field);

/// What sets a case apart from a plain one, as conditions that hold for it. The likeliest causes of a fault
/// come first.
TagConditions traits_of(const Tags& tags);

}  // namespace crossref::inline reports
