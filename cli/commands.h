// The commands. Each returns its exit status, and throws InputError.
#pragma once

#include <functional>
#include <ostream>

#include "cli/options.h"
#include "harness/job.h"

namespace crossref::cli {

/// Reads and checks all that the options name.
Job to_job(const Options& options);

/// `run` and `replay`.
int check_ops(const Options& options);
int list_ops(const Options& options);
int show_env(const Options& options);

/// Writes to a file, or to standard output for "-". An empty path writes nothing.
void write_output(const std::string& path, const std::function<void(std::ostream&)>& write);

}  // namespace crossref::cli
