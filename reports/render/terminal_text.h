// What the terminal's reports share.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace crossref::inline reports {

/// A kernel's message must not move the cursor or change colours.
inline std::string printable(std::string words) {
  std::ranges::replace_if(
      words,
      [](char letter) { return letter != '\n' && std::iscntrl(static_cast<unsigned char>(letter)) != 0; },
      ' ');
  return words;
}

inline std::string indented(std::string_view lines, std::string_view indent) {
  std::string result;
  for (const char letter : lines) {
    result += letter;
    if (letter == '\n') result += indent;
  }
  return result;
}

}  // namespace crossref::inline reports
