// The commands, and the steps that they share. Each command returns its exit status, or throws InputError.
#pragma once

#include <functional>
#include <ostream>

#include "base/files.h"
#include "commands/options.h"
#include "harness/run/run_job.h"
#include "reports/results/saved_failures.h"

namespace crossref::commands {

/// Runs the command that the options name, and returns its exit status. Throws InputError, whose message
/// names options as the caller knows them.
int execute(const Options& options);

/// Checks the options, and reads the files that they name.
harness::Job to_job(const Options& options);

/// to_job() for a command that takes one backend, which is cpu by default.
harness::Job to_job_on_one_backend(const Options& options);

/// `run`, `replay` and `fuzz`.
int check_ops(const Options& options);
int shrink_cases(const Options& options);
int mutate_ops(const Options& options);
/// `model` and `bisect`.
int check_model(const Options& options);
/// `compare`.
int compare_models(const Options& options);
int list_ops(const Options& options);
int show_env(const Options& options);
/// `doctor`.
int check_machine(const Options& options);
int expect_failures(const Options& options);
int merge_reports(const Options& options);
int compare_reports(const Options& options);
int show_report(const Options& options);

/// Reads the tables that --expect and --no-expect select into the request.
void take_tables(const Options& options, Request& request);

/// Throws InputError for an output that cannot be written or would replace an input, before any work is done.
void require_outputs_writable(const Options& options);

/// Saves the failing cases, writes each report that the options ask for, and returns the exit status.
int report_outcome(const Options& options, harness::JobResult& outcome);

ReplayCommand replay_command(const Options& options, const Request& request);

/// Whether a report goes to standard output, in which case nothing else may be printed there.
bool takes_stdout(const Options& options);

/// Where the readable text goes: standard output, or standard error if a report takes that.
std::ostream& terminal_of(const Options& options);

/// Writes to a file, or to standard output for "-". An empty path writes nothing.
void write_output(const Options& options, const std::string& path,
                  const std::function<void(std::ostream&)>& write);

/// Writes the JSON report to the caller's stream for it, and to the file that --json names.
void write_json_output(const Options& options, const std::function<void(std::ostream&)>& write);

}  // namespace crossref::commands
