#include "base/pattern.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <regex>
#include <vector>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

/// The leading numbers of "2.14.1+cpu".
std::vector<int> version_parts(std::string_view version) {
  std::vector<int> parts;
  const char* end = version.data() + version.size();
  for (const char* at = version.data(); at < end; ++at) {
    int part = 0;
    const auto [next, error] = std::from_chars(at, end, part);
    if (error != std::errc()) break;
    parts.push_back(part);
    at = next;
    if (at == end || *at != '.') break;
  }
  return parts;
}

/// Only as many parts count as the bound has, so 2.14.1 is "<=2.14" and not ">2.14".
bool meets_bound(std::string bound, std::string_view value, const std::string& place) {
  std::erase(bound, ' ');
  const std::string relation = bound.substr(0, bound.find_first_not_of("<>=!"));
  const std::vector<int> limit = version_parts(std::string_view(bound).substr(relation.size()));
  const std::vector<std::string> relations = {"<", "<=", ">", ">=", "==", "=", "!="};
  if (limit.empty() || std::ranges::count(relations, relation) == 0) {
    throw InputError(text("{}: expected a bound such as \">=2.10\", got \"{}\"", place, bound));
  }
  std::vector<int> version = version_parts(value);
  if (version.empty()) return false;
  version.resize(limit.size());
  if (relation == "!=") return version != limit;
  return version == limit ? relation.ends_with('=') : relation[0] == (version < limit ? '<' : '>');
}

}  // namespace

bool glob_matches(std::string_view glob, std::string_view word) {
  std::size_t at = 0;
  std::size_t star = std::string_view::npos;
  std::size_t resume = 0;
  for (std::size_t letter = 0; letter < word.size();) {
    if (at < glob.size() && glob[at] == '*') {
      star = at++;
      resume = letter;
    } else if (at < glob.size() && (glob[at] == '?' || glob[at] == word[letter])) {
      ++at;
      ++letter;
    } else if (star != std::string_view::npos) {
      at = star + 1;
      letter = ++resume;
    } else {
      return false;
    }
  }
  return glob.find_first_not_of('*', at) == std::string_view::npos;
}

bool meets(std::string_view condition, std::string_view value, const std::string& place) {
  if (condition.find_first_of("<>=!") != 0) return glob_matches(lowercase(condition), lowercase(value));
  bool all = true;
  for (std::size_t start = 0; start <= condition.size();) {
    const std::size_t end = std::min(condition.find(',', start), condition.size());
    all = meets_bound(std::string(condition.substr(start, end - start)), value, place) && all;
    start = end + 1;
  }
  return all;
}

struct Regex::Compiled {
  std::regex regex;
};

Regex::Regex(const std::string& pattern, const std::string& place) {
  // std::regex recurses on both the pattern and the text, so both are bounded.
  constexpr std::size_t longest = 1000;
  if (pattern.size() > longest)
    throw InputError(text("{}: a regular expression may have {} characters at most", place, longest));
  try {
    compiled_ = std::make_shared<Compiled>(Compiled{std::regex(pattern)});
  } catch (const std::regex_error& error) {
    throw InputError(text("{}: '{}' is no regular expression: {}", place, pattern, error.what()));
  }
}

bool Regex::found_in(std::string_view message) const {
  message = message.substr(0, 4000);
  return std::regex_search(message.begin(), message.end(), compiled_->regex);
}

std::string Regex::escape(std::string_view literal) {
  std::string pattern;
  for (const char letter : literal) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

std::string message_pattern(const std::string& message) {
  std::size_t length = std::min({message.find('\n'), message.size(), std::size_t{200}});
  while (length > 0 && length < message.size() && (message[length] & 0xc0) == 0x80) --length;
  std::string pattern;
  for (const char letter : message.substr(0, length)) {
    // A report holds U+FFFD for bytes that are not UTF-8.
    if ((letter & 0x80) != 0) {
      pattern += pattern.ends_with(".+") ? "" : ".+";
    } else if (std::isdigit(static_cast<unsigned char>(letter)) == 0) {
      pattern += std::iscntrl(static_cast<unsigned char>(letter)) != 0 ? "." : Regex::escape({&letter, 1});
    } else if (!pattern.ends_with("\\d+")) {
      pattern += "\\d+";
    }
  }
  return pattern;
}

}  // namespace crossref::inline base
