// The HTML report's figures, as inline SVG that takes its colours from the page.
#pragma once

#include <string>

#include "reports/results/report.h"

namespace crossref::inline reports {

std::string map_figure(const ErrorMap& map);
std::string histogram_figure(const ErrorMap& map);

/// Each node's error against its depth, with the culprits marked. Empty if no error is known.
std::string depth_figure(const ModelReport& model);

/// The output's error in each step, with the steps marked in which culprits first fail. Empty without steps.
std::string step_figure(const ModelReport& model);

}  // namespace crossref::inline reports
