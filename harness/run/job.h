// What a front end asks of the harness, and what it gets back. run_job.h runs it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "harness/backends/sources.h"
#include "opinfo/samples/sampler.h"
#include "reports/tables/table.h"

namespace crossref::harness {

struct Job {
  // These select among the registry's samples, which run unless `cases` has any. An empty list selects
  // everything.
  std::vector<std::string> ops;  ///< Globs.
  bool only_loaded = false;      ///< Check only the ops that the user's code adds.
  std::vector<DType> dtypes;
  std::vector<std::string> samples;  ///< Globs.
  uint64_t seed = 0;
  bool large = false;
  int crossings = 0;        ///< As in SampleRequest.
  double fuzz_seconds = 0;  ///< If set, run crossed samples with new seeds for this long.
  std::vector<Case> cases;
  std::vector<Case> examples;  ///< Calls that join their op's samples.

  std::vector<std::string> backends;  ///< Empty selects every one that is available.
  bool skip_absent = false;
  std::optional<int> device;  ///< The index of the one device to use. By default, workers spread over all.
  std::vector<std::string> libraries;
  Sources sources;
  std::vector<std::string> imports;  ///< Python files and modules.
  std::string like;
  std::vector<std::string> specs;
  std::vector<Regex> refuses;
  Domain accepts;
  Settings settings;  ///< They override those of a case.
  std::vector<Entry> entries;
  int workers = 1;
  bool chose_workers = false;  ///< The user gave their number. See workers_for().
  double timeout = 30;         ///< Seconds, for one call of a kernel.
  /// Run kernels without forking, as a debugger needs. The job must have one backend, and a crash or a hang
  /// takes the caller with it.
  bool in_process = false;

  std::optional<Shard> shard;
  std::set<std::string> only;  ///< If it has any, the keys of the cases to run.
  Request request;             ///< For the report. The run adds what it knows itself.
  std::string journal;         ///< The path of the journal, or empty for none.
  bool resume = false;
  bool catches_signals = false;  ///< Ctrl-C and SIGTERM end the run with a partial report.
};

struct JobResult {
  Report report;                   ///< With the tables applied.
  std::vector<std::string> notes;  ///< For the user, apart from the report.
  std::string journal;             ///< The path of the journal, if one was written.
  int signal = 0;                  ///< The signal that ended the run early, or zero.
};

/// Whether one of the job's op globs matches the op.
bool selects_op(const Job& job, std::string_view op);

/// Whether the job's sample globs match the name. A job without globs selects every sample.
bool selects_sample(const Job& job, std::string_view sample);

/// Whether the case is a call of the job's `like` op, and is therefore run on the job's one op instead.
bool is_lent(const Job& job, const Case& call);

}  // namespace crossref::harness
