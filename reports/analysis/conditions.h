// Finds the simplest condition under which cases fail, or are skipped.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/traits.h"

namespace crossref::inline reports {

struct Condition {
  std::string words;   ///< Such as "`x` is not contiguous". Empty if nothing tells the cases from the others.
  int64_t others = 0;  ///< The other cases that meet it.
  Exclusion exclusion = Exclusion::none;
};

struct Explained {
  Rows cases;
  Condition condition;
};

/// Splits the `marked` cases into as few parts as explain them. Each case of a part meets its condition. If a
/// case has no tags, there is one part, whose condition is empty.
std::vector<Explained> explain(const Rows& marked, const Rows& others);

}  // namespace crossref::inline reports
