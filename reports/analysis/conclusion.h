// The verdict on a whole run, as an exit status and as one line.
#pragma once

#include <string>

#include "reports/results/report.h"

namespace crossref::inline reports {

/// 0 if all is as expected, 1 for a failure or an unexpected success, and 2 if too little was checked or the
/// report is partial. A shard that checked nothing gives 0, since the merged report decides.
int exit_status(const Report& report);

/// One line that says whether the report needs action, such as "2 causes of failure".
std::string headline(const Report& report, std::size_t causes, std::size_t stale_entries);

}  // namespace crossref::inline reports
