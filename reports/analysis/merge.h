// Makes the report of a whole run from those of its shards.
#pragma once

#include <string>
#include <vector>

#include "reports/tables/table.h"

namespace crossref::inline reports {

struct NamedReport {
  std::string name;
  Report report;
};

/// Tables are still to be applied. Throws InputError if a shard is missing, repeated, partial or of another
/// run.
Report merge_shards(std::vector<NamedReport> shards);

}  // namespace crossref::inline reports
