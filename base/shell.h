// Shell quoting, for the commands that crossref prints for users to paste.
#pragma once

#include <string>
#include <string_view>

namespace crossref::inline base {

/// Quotes one argument, if necessary, so that a POSIX shell reads it back unchanged.
inline std::string shell_quote(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=+,@";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

}  // namespace crossref::inline base
