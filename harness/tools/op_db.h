// PyTorch's own OpInfo database as a source of cases.
#pragma once

#include <filesystem>
#include <ostream>

#include "harness/run/job.h"

namespace crossref::harness {

/// Each ATen call that the samples of these entries make, in the job's dtypes, that the job's ops and samples
/// select. They are saved in `folder`, and an account of the entries that give no case goes to `log`. Throws
/// InputError.
std::vector<Case> op_db_cases(const std::vector<std::string>& entries, const Job& job,
                              const std::filesystem::path& folder, std::ostream& log);

}  // namespace crossref::harness
