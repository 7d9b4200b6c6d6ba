// Statements that hold of some cases and not of others, such as "`x` is not contiguous".
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reports/results/report.h"

namespace crossref::inline reports {

using Rows = std::vector<const Result*>;

/// The option that would leave the cases with a trait out of a run.
enum class Exclusion : uint8_t { none, contiguous, aligned, finite, nonempty, dtypes };

struct Trait {
  std::string words;
  std::function<bool(const Result&)> holds;
  /// How far-fetched it is as a cause: the negative logarithm of its chance before any case has run.
  double cost = 1;
  Exclusion exclusion = Exclusion::none;
};

/// Whether the sample varies many things at once.
inline bool is_mixed(const Tags& tags) { return tags.axis == Axis::mix || tags.axis == Axis::crossed; }

/// The traits that may tell the `marked` cases from the `others`. All must have tags.
std::vector<Trait> candidate_traits(const Rows& marked, const Rows& others);

}  // namespace crossref::inline reports
