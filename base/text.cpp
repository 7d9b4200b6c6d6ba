#include "base/text.h"

#include <cctype>

namespace crossref::inline base {

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) joined.append(&part == parts.data() ? "" : separator).append(part);
  return joined;
}

std::string bracketed(const std::vector<int64_t>& numbers) {
  std::string list = "[";
  for (const int64_t number : numbers)
    list.append(list.size() == 1 ? "" : ", ").append(std::to_string(number));
  return list + "]";
}

std::string lowercase(std::string_view words) {
  std::string lower(words);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string first_line(std::string_view lines) { return std::string(lines.substr(0, lines.find('\n'))); }

}  // namespace crossref::inline base
