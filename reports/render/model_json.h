// The members that `model`, `bisect` and `compare` add to a JSON report.
#pragma once

#include <string>

#include "base/json_input.h"
#include "reports/results/model_report.h"

namespace crossref::inline reports {

/// The members as text, each after a comma.
std::string model_members(const ModelReport& report);

/// Reads them from the report's top-level object. Throws InputError.
ModelReport read_model_members(const Field& head);

}  // namespace crossref::inline reports
