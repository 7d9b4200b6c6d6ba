// A summary of where an output is wrong and by how much, which is small enough to store with every failure.
#pragma once

#include <functional>
#include <optional>

#include "base/shape.h"
#include "reports/results/findings.h"

namespace crossref::harness {

/// `error` returns an element's error in noise units. It returns NaN if the element is wrong by no measurable
/// amount, and nullopt if the element was not compared. `wrong` lists the elements to mark.
ErrorMap map_errors(const Shape& sizes, const std::vector<int64_t>& wrong,
                    const std::function<std::optional<double>(int64_t)>& error);

}  // namespace crossref::harness
