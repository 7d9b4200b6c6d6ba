// The JSON library casts any number to any integer type, which loses digits or is undefined.
#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "base/text.h"

namespace crossref::inline base {

/// Throws std::range_error unless the value is an integer that T holds.
template <std::integral T = int64_t, class Tree>
T whole_number(const Tree& json) {
  if (!json.is_number_integer())
    throw std::range_error(
        text("expected a whole number, got {}", json.is_number() ? json.dump() : json.type_name()));
  if (json.is_number_unsigned() ? !std::in_range<T>(json.template get<uint64_t>())
                                : !std::in_range<T>(json.template get<int64_t>()))
    throw std::range_error(text("{} is out of range", json.dump()));
  return json.template get<T>();
}

}  // namespace crossref::inline base
