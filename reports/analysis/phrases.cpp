#include "reports/analysis/phrases.h"

#include <algorithm>

#include "base/text.h"

namespace crossref::inline reports {

std::string some_of(const std::set<std::string>& names, std::size_t most) {
  const std::vector<std::string> first(names.begin(), std::next(names.begin(), std::min(most, names.size())));
  return join(first, ", ") + (names.size() > most ? text(" and {} more", names.size() - most) : "");
}

std::string alternatives(std::vector<std::string> words) {
  if (words.size() < 2) return join(words, "");
  const std::string last = words.back();
  words.pop_back();
  return text("{} or {}", join(words, ", "), last);
}

std::string counted(int64_t number, std::string_view singular, std::string_view plural) {
  std::string digits = std::to_string(number);
  for (int64_t at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  if (singular.empty()) return digits;
  return number == 1 || !plural.empty() ? text("{} {}", digits, number == 1 ? singular : plural)
                                        : text("{} {}s", digits, singular);
}

}  // namespace crossref::inline reports
