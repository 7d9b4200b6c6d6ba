#include "sim/source/shifts.h"

#include <charconv>
#include <string>
#include <vector>

namespace crossref::sim {
namespace {

bool is_small_number(std::string_view token) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), number);
  const std::string_view suffix(end, token.end());
  return error == std::errc{} && number < 32 && suffix.find_first_not_of("uUlL") == std::string_view::npos;
}

/// Whether the operand that starts at token i may be a count of 32 or more.
bool may_be_large_count(const Tokens& t, std::size_t i) {
  if (t[i].starts_with('"') || t.spells(i, "...")) return false;
  return !is_small_number(t[i]) || is_one_of(t[i + 1], {"+", "-", "*", "?", "|", "^", "<", ">"});
}

}  // namespace

std::set<std::string_view> bit_fields(const Tokens& t) {
  std::set<std::string_view> names;
  for (std::size_t i = 2; i < t.size(); ++i) {
    if (t[i] == ":" && !t.at(i).in_system_header && is_identifier(t[i - 1]) &&
        (is_identifier(t[i - 2]) || t[i - 2] == ",") && is_one_of(t[i + 2], {";", ",", "="})) {
      names.insert(t[i - 1]);
    }
  }
  return names;
}

void translate_shifts(Tokens& t, std::size_t open, const std::set<std::string_view>& bit_fields) {
  // For each open bracket, how many `<` in it may have begun template arguments.
  std::vector<int> angles{0};
  for (std::size_t i = open + 1; i < t.size() && !angles.empty(); ++i) {
    if (is_one_of(t[i], {"(", "[", "{"})) {
      angles.push_back(0);
    } else if (is_one_of(t[i], {")", "]", "}"})) {
      angles.pop_back();
    } else if (t[i] == ";") {
      angles.back() = 0;
    } else if (t.spells(i, "<<<") || t.spells(i, "<=>") || (t.spells(i, ">>>") && angles.back() == 0)) {
      i += 2;
    } else if (t.spells(i, "<<") || (t.spells(i, ">>") && angles.back() < 2)) {
      const bool assigns = t.spells(i + 1, std::string(t[i]) + "=");
      const std::size_t last = i + (assigns ? 2 : 1);
      if (t[i - 1] != "operator" && !t.spells(i - 3, "...") && may_be_large_count(t, last + 1) &&
          !(assigns && bit_fields.contains(t[i - 1]))) {
        t.append(last, " ::crossref::sim::shift " + (assigns ? "=" : std::string(2, t[i][0])) + " ");
      }
      i = last;
    } else if (t.spells(i, ">>")) {
      angles.back() -= 2;
      ++i;
    } else if (t[i] == "<" && !t.spells(i, "<=")) {
      ++angles.back();
    } else if (t[i] == ">" && !t.spells(i, ">=") && angles.back() > 0) {
      --angles.back();
    }
  }
}

}  // namespace crossref::sim
