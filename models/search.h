// The search over ranges. It knows nothing of models.
#pragma once

#include <cstddef>
#include <functional>

namespace crossref::models {

struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const Range& other) const = default;
};

/// The first range within [0, count) for which `holds` is true, made as short as possible. `holds` must be
/// true of the whole, and of every range that contains one for which it is true. It is called at most 2 *
/// ceil(log2(count)) times.
inline Range narrow(std::size_t count, const std::function<bool(Range)>& holds) {
  Range found{0, count};
  for (std::size_t too_short = 0; found.end - too_short > 1;) {
    const std::size_t middle = too_short + (found.end - too_short) / 2;
    (holds({0, middle}) ? found.end : too_short) = middle;
  }
  for (std::size_t too_late = found.end; too_late - found.begin > 1;) {
    const std::size_t middle = found.begin + (too_late - found.begin) / 2;
    (holds({middle, found.end}) ? found.begin : too_late) = middle;
  }
  return found;
}

}  // namespace crossref::models
