#include "reports/analysis/folding.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"
#include "reports/analysis/phrases.h"

namespace crossref::inline reports {
namespace {

/// A name cut at its indices. There is one more piece than there are indices.
struct IndexedName {
  std::vector<std::string> pieces = {""};
  std::vector<int64_t> indices;
};

/// An index is a whole word of digits, so the 1 in "conv1" is none.
IndexedName cut_at_indices(const std::string& name) {
  constexpr std::size_t most_digits = 9;
  const auto is_in_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  IndexedName cut;
  for (auto start = name.begin(); start != name.end();) {
    const auto end = is_in_word(*start) ? std::find_if_not(start, name.end(), is_in_word) : start + 1;
    const std::string word(start, end);
    if (word.size() <= most_digits && word.find_first_not_of("0123456789") == std::string::npos &&
        (word[0] != '0' || word.size() == 1)) {
      cut.indices.push_back(std::stoll(word));
      cut.pieces.emplace_back();
    } else {
      cut.pieces.back() += word;
    }
    start = end;
  }
  return cut;
}

void name_fold(const std::vector<IndexedName>& names, Fold& fold) {
  const IndexedName& first = names[fold.members[0]];
  fold.name = first.pieces[0];
  int stars = 0;
  for (std::size_t place = 0; place < first.indices.size(); ++place) {
    std::vector<int64_t> values;
    values.reserve(fold.members.size());
    for (const std::size_t member : fold.members) values.push_back(names[member].indices[place]);
    const bool varies = std::ranges::count(values, values[0]) < std::ssize(values);
    fold.name += (varies ? "*" : std::to_string(values[0])) + first.pieces[place + 1];
    if (varies) fold.indices = ++stars == 1 ? number_ranges(values) : "";
  }
}

}  // namespace

std::string Fold::title(std::string_view noun) const {
  if (members.size() == 1) return name;
  return text("{} ({}{}{})", name, counted(std::ssize(members), noun), indices.empty() ? "" : ": * is ",
              indices);
}

std::vector<Fold> fold_names(const std::vector<FoldKey>& items) {
  std::vector<IndexedName> names;
  names.reserve(items.size());
  std::vector<Fold> folds;
  std::map<std::pair<std::vector<std::string>, std::string_view>, std::size_t> places;
  for (const FoldKey& item : items) {
    names.push_back(cut_at_indices(item.name));
    const std::size_t place =
        places.try_emplace({names.back().pieces, item.kind}, folds.size()).first->second;
    if (place == folds.size()) folds.emplace_back();
    folds[place].members.push_back(names.size() - 1);
  }
  for (Fold& each : folds) name_fold(names, each);
  return folds;
}

std::string number_ranges(std::vector<int64_t> numbers) {
  constexpr std::size_t most_ranges = 8;
  std::ranges::sort(numbers);
  std::vector<std::string> ranges;
  for (std::size_t first = 0; first < numbers.size();) {
    if (ranges.size() == most_ranges) return join(ranges, ", ") + ", ...";
    std::size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] - numbers[last] <= 1) ++last;
    ranges.push_back(numbers[first] == numbers[last] ? std::to_string(numbers[first])
                                                     : text("{}-{}", numbers[first], numbers[last]));
    first = last + 1;
  }
  return join(ranges, ", ");
}

}  // namespace crossref::inline reports
