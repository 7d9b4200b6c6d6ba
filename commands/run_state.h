// What one run leaves for the next: its journal, and its failures.
#pragma once

#include "commands/options.h"
#include "harness/run/job.h"

namespace crossref::commands {

/// Beside the JSON report, or else in the cache. Empty if the run keeps none.
std::string journal_path(const Options& options, const harness::Job& job);

/// Stores the failures for a later --last-failed in the same working folder. Earlier failures that this run
/// has not checked again are kept.
void remember_failures(const Report& report);

/// Gives the job the cases that failed last time, or in the report that --failed-in names. Throws InputError.
void take_failed_cases(const Options& options, harness::Job& job);

}  // namespace crossref::commands
