// The commands. Each returns its exit status, and throws InputError.
#pragma once

#include <functional>
#include <ostream>

#include "cli/options.h"
#include "harness/job.h"
#include "reports/files.h"

namespace crossref::cli {

/// The whole command line, without the program. Gives the exit status, and throws nothing.
int run_command(const std::vector<std::string>& words, const Caller& caller);

/// Reads and checks all that the options name.
Job to_job(const Options& options);

/// `run`, `replay` and `fuzz`.
int check_ops(const Options& options);
int shrink_cases(const Options& options);
int mutate_ops(const Options& options);
/// `model` and `bisect`.
int check_model(const Options& options);
int list_ops(const Options& options);
int show_env(const Options& options);

/// Saves the failing cases, writes each report that the options ask for, and gives the exit status.
int report_outcome(const Options& options, JobResult& outcome);

/// With the flags that a saved case does not hold itself.
ReplayCommand replay_command(const Options& options);

bool is_terminal(int descriptor);

/// Writes to a file, or to standard output for "-". An empty path writes nothing.
void write_output(const Options& options, const std::string& path,
                  const std::function<void(std::ostream&)>& write);

}  // namespace crossref::cli
