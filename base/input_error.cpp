#include "base/input_error.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/text.h"

namespace crossref::inline base {
namespace {

/// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> before;
  std::vector<std::size_t> last(b.size() + 1);
  std::iota(last.begin(), last.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    std::vector<std::size_t> row(b.size() + 1, i);
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before[j - 2] + 1);
    }
    before = std::exchange(last, std::move(row));
  }
  return last.back();
}

}  // namespace

std::string unknown_name(std::string_view kind, std::string_view name,
                         const std::vector<std::string>& known) {
  constexpr std::size_t longest = 120;
  constexpr std::size_t most_listed = 24;
  const std::string shown(name.substr(0, longest));
  const std::string wanted = lowercase(shown);
  const std::string* nearest = nullptr;
  std::size_t best = std::max<std::size_t>(2, wanted.size() / 3) + 1;
  for (const std::string& candidate : known) {
    const std::string lower = lowercase(candidate);
    // A name that only lacks its overload, as "aten::add" does, is as near as one typing error.
    const std::size_t distance = lower.starts_with(wanted + ".") ? 1 : edit_distance(wanted, lower);
    if (distance < best) {
      best = distance;
      nearest = &candidate;
    }
  }
  std::string unknown = text("unknown {} '{}'", kind, shown);
  if (nearest != nullptr) return text("{}; did you mean '{}'?", unknown, *nearest);
  if (known.empty() || known.size() > most_listed) return unknown;
  return text("{}; expected one of: {}", unknown, join(known, ", "));
}

}  // namespace crossref::inline base
