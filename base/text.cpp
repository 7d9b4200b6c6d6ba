#define FMT_HEADER_ONLY
#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>

namespace crossref {

std::string vformat(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return text("{}", fmt::join(parts, separator));
}

std::string bracketed(const std::vector<int64_t>& numbers) { return text("[{}]", fmt::join(numbers, ", ")); }

std::string lowercase(std::string_view words) {
  std::string lower(words);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string first_line(std::string_view lines) { return std::string(lines.substr(0, lines.find('\n'))); }

}  // namespace crossref
