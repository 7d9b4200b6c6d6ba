// What tells one run from another.
#pragma once

#include <string>
#include <vector>

#include "reports/tables/table.h"

namespace crossref::inline reports {

/// To tell contents apart. It is no defence against forgery.
std::string hex_digest(std::string_view content);

/// "torch is 2.14.1 in the one and 2.10.0 in the other", for each field that differs.
std::vector<std::string> differences(const Env& one, const Env& other);

/// The environment and each backend's fields, which are named as "cuda.gpu".
Env all_fields(const Report& report);

/// What the parts of one run have in common. The machines of a pool differ in the names of their processors,
/// so those count only if an entry tells them apart.
Env run_identity(const Report& report, const std::vector<Entry>& entries);

/// The environment and one backend's fields, as a table's `env` names them.
Env fields_for(const Report& report, const std::string& backend);

}  // namespace crossref::inline reports
