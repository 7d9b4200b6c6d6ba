// Reads and compares the fields in which a report records versions, hardware and settings.
#pragma once

#include <string>
#include <vector>

#include "reports/results/report.h"

namespace crossref::inline reports {

/// One sentence for each field that differs, such as "torch is '2.14.1' in the one and '2.10.0' in the
/// other".
std::vector<std::string> differences(const Env& one, const Env& other);

/// The environment and every backend's fields. A backend's field is named like "cuda.gpu".
Env all_fields(const Report& report);

/// The environment and one backend's fields, under the names that a table's `env` uses.
Env fields_for(const Report& report, const std::string& backend);

}  // namespace crossref::inline reports
