// What may stand between the tokens of a user's JSON: white space, comments and byte-order marks.
#pragma once

#include <algorithm>
#include <string_view>

namespace crossref::inline base {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// A quick test, which most letters fail.
constexpr bool may_start_blank(char letter) {
  return static_cast<signed char>(letter) <= ' ' || letter == '#' || letter == '/';
}

/// Of the blank that `rest` starts with: 0 if there is none, and npos for a comment that is never closed.
constexpr std::size_t blank_length(std::string_view rest) {
  if (rest.empty() || !may_start_blank(rest[0])) return 0;
  if (rest[0] == ' ' || rest[0] == '\n' || rest[0] == '\t' || rest[0] == '\r') return 1;
  if (rest.starts_with(byte_order_mark)) return byte_order_mark.size();
  if (rest[0] == '#' || rest.starts_with("//"))
    return std::ranges::find_if(rest, [](char letter) { return letter == '\n' || letter == '\r'; }) -
           rest.begin();
  if (!rest.starts_with("/*")) return 0;
  const std::size_t end = rest.find("*/", 2);
  return end == std::string_view::npos ? end : end + 2;
}

}  // namespace crossref::inline base
