// The commands. Each returns its exit status, and throws InputError.
#pragma once

#include <functional>
#include <ostream>

#include "base/files.h"
#include "cli/options.h"
#include "harness/run/run_job.h"
#include "reports/analysis/advice.h"
#include "reports/results/saved_failures.h"

namespace crossref::cli {

/// The whole command line, without the program. Gives the exit status, and throws nothing.
int run_command(const std::vector<std::string>& words, const Caller& caller);

/// Reads and checks all that the options name.
harness::Job to_job(const Options& options);

/// Likewise, for a command that takes one backend. The default is cpu.
harness::Job to_job_on_one_backend(const Options& options);

/// `run`, `replay` and `fuzz`.
int check_ops(const Options& options);
int shrink_cases(const Options& options);
int mutate_ops(const Options& options);
/// `model` and `bisect`.
int check_model(const Options& options);
int list_ops(const Options& options);
int show_env(const Options& options);
int expect_failures(const Options& options);
int merge_reports(const Options& options);
int compare_reports(const Options& options);
int show_report(const Options& options);

/// Those of --expect and --no-expect.
void take_tables(const Options& options, Request& request);

/// So that no run is lost to a bad path.
void require_outputs_writable(const Options& options);

/// Saves the failing cases, writes each report that the options ask for, and gives the exit status.
int report_outcome(const Options& options, harness::JobResult& outcome);

/// Python, for check() and suite().
Reader reader_of(const Options& options);

ReplayCommand replay_command(const Options& options, const Request& request);

bool is_terminal(int descriptor);

/// Whether a report goes to standard output, so that all else must keep out.
bool takes_stdout(const Options& options);

/// Where the text for people goes.
std::ostream& terminal_of(const Options& options);

/// Writes to a file, or to standard output for "-". An empty path writes nothing.
void write_output(const Options& options, const std::string& path,
                  const std::function<void(std::ostream&)>& write);

}  // namespace crossref::cli
