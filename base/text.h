// String formatting helpers. fmt's implementation is compiled only in format.cpp, which keeps other files
// quick to compile.
#pragma once

#include <fmt/base.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::inline base {

std::string vformat(fmt::string_view pattern, fmt::format_args args);

/// A replacement for std::format, which g++ 12 lacks. The name differs so that argument-dependent lookup
/// never finds both.
template <class... T>
std::string text(fmt::format_string<T...> pattern, T&&... args) {
  return crossref::vformat(pattern.get(), fmt::make_format_args(args...));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Formats the numbers as "[2, 3]".
std::string bracketed(const std::vector<int64_t>& numbers);

std::string lowercase(std::string_view words);

std::string first_line(std::string_view lines);

}  // namespace crossref::inline base
