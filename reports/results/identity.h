// What tells one run from another, for merging shards and for resuming.
#pragma once

#include <vector>

#include "base/hash.h"
#include "reports/results/environment.h"
#include "reports/tables/table.h"

namespace crossref::inline reports {

/// The fields on which all parts of one run must agree. The machines of a cluster may have different
/// processors, so a processor's name counts only if one of `entries` depends on it.
Env run_identity(const Report& report, const std::vector<Entry>& entries);

}  // namespace crossref::inline reports
