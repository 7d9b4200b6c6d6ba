// The checks `shape`, `dtype`, `rmse`, `element` and `nonfinite`, which compare the outputs with the
// reference.
#pragma once

#include "harness/checks/case_check.h"

namespace crossref::harness {

/// It stops the later checks if the op does not define the result.
Next value_check(CheckContext& context);

/// The comparison itself, for a trial that has a reference value. It clears `result.unchecked` if it has
/// compared any values.
Undecided check_values(const Trial& trial, Result& result);

/// The part of check_values() that reads no element.
void check_shapes_and_dtypes(const Trial& trial, Findings& findings);

}  // namespace crossref::harness
