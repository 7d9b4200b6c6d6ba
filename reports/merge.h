// Makes the report of a whole run from those of its shards.
#pragma once

#include <string>
#include <vector>

#include "reports/table.h"

namespace crossref {

struct NamedReport {
  std::string name;
  Report report;
};

/// "torch is 2.14.1 in the one and 2.10.0 in the other", for each field that differs.
std::vector<std::string> differences(const Env& one, const Env& other);

/// The environment and each backend's fields, which are named as "cuda.gpu".
Env all_fields(const Report& report);

/// What the parts of one run have in common. The machines of a pool differ in the names of their processors,
/// so those count only if an entry tells them apart.
Env run_identity(const Report& report, const std::vector<Entry>& entries);

/// Tables are still to be applied. Throws InputError if a shard is missing, repeated, partial or of another
/// run.
Report merge_shards(std::vector<NamedReport> shards);

}  // namespace crossref
