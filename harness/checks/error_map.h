// Where an output is wrong, and by how much, small enough for a report to hold for each failure.
#pragma once

#include <functional>
#include <optional>

#include "base/shape.h"
#include "reports/results/findings.h"

namespace crossref::harness {

/// `error` gives an element's error in noise units, NaN for one that is wrong without a measure, and nothing
/// for one that takes no part. `wrong` lists the elements to mark.
ErrorMap map_errors(const Shape& sizes, const std::vector<int64_t>& wrong,
                    const std::function<std::optional<double>(int64_t)>& error);

}  // namespace crossref::harness
