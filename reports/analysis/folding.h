// Folds the names that differ only in their indices, as those of a model's layers do, into one entry.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::inline reports {

struct Fold {
  std::string name;                  ///< With a * for each index that varies: "layers.*.mlp".
  std::string indices;               ///< What the * stands for, if there is only one: "0-3, 7".
  std::vector<std::size_t> members;  ///< The positions of its items, in order.

  /// The name, and if there are several members their number, as in "layers.*.mlp (5 modules: * is 0-3, 7)".
  [[nodiscard]] std::string title(std::string_view noun) const;
};

struct FoldKey {
  std::string name;
  std::string kind;  ///< Only items of one kind are folded together.
};

/// The folds are in the order of their first members.
std::vector<Fold> fold_names(const std::vector<FoldKey>& items);

/// `key` gives the FoldKey of an item.
template <class Items, class Key>
std::vector<Fold> fold(const Items& items, const Key& key) {
  std::vector<FoldKey> keys;
  keys.reserve(items.size());
  for (const auto& item : items) keys.push_back(key(item));
  return fold_names(keys);
}

/// For example, "0-3, 7". A list of more than eight ranges ends with "...".
std::string number_ranges(std::vector<int64_t> numbers);

}  // namespace crossref::inline reports
