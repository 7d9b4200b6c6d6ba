// Reads one row of a JSON report's `results`. Unknown keys are ignored, since a later release may add some.
#pragma once

#include "base/json_input.h"
#include "reports/results/report.h"

namespace crossref::inline reports {

/// Throws InputError.
Result read_result(const Field& row);

}  // namespace crossref::inline reports
