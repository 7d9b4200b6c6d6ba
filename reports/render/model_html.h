// The part of the HTML report that is about a model.
#pragma once

#include <string>

#include "reports/results/report.h"

namespace crossref::inline reports {

/// The report must have a model.
std::string model_sections(const Report& report);

}  // namespace crossref::inline reports
