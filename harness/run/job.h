// A whole run: what the front ends ask of the harness. The calling process runs no kernel and loads no
// plug-in.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/backends/sources.h"
#include "opinfo/samples/sampler.h"
#include "reports/tables/table.h"

namespace crossref::harness {

struct Job {
  // The registry's samples, unless `cases` has any. An empty list selects all.
  std::vector<std::string> ops;  ///< Globs.
  bool only_loaded = false;      ///< The registry adds no op of its own.
  std::vector<DType> dtypes;
  std::vector<std::string> samples;  ///< Globs.
  uint64_t seed = 0;
  bool large = false;
  int crossings = 0;        ///< As in SampleRequest.
  double fuzz_seconds = 0;  ///< If set, it runs crossed samples alone, with seed after seed, for this long.
  std::vector<Case> cases;
  std::vector<Case> examples;  ///< Calls that join their op's samples.

  std::vector<std::string> backends;  ///< Empty selects every one that is available.
  bool skip_absent = false;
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
  double timeout = 30;  ///< Seconds, for one call of a kernel.
  /// For a caller that has initialised a GPU, which a fork could not use. It has one backend, and a crash or
  /// a hang is the caller's.
  bool in_process = false;

  std::optional<Shard> shard;
  std::set<std::string> only;  ///< If it has any, the keys of the cases to run.
  Request request;             ///< For the report. The run adds what it knows itself.
  std::string journal;         ///< Empty keeps none.
  bool resume = false;
  bool catches_signals = false;  ///< Ctrl-C and SIGTERM end the run with a partial report.
};

struct Progress {
  std::size_t done = 0;  ///< In units of work, each an op in one dtype or a few replayed cases.
  std::size_t total = 0;
  std::size_t cases = 0;
  std::string_view op;
  std::string_view backend;
};

struct JobResult {
  Report report;                   ///< With the tables applied.
  std::vector<std::string> notes;  ///< For the user, apart from the report.
  std::string journal;             ///< The file that it kept, if it kept one.
  int signal = 0;                  ///< The one that ended the run early.
};

/// Throws InputError. Whatever can be found before the first case is found then.
JobResult run_job(const Job& job, const std::function<void(const Progress&)>& on_progress = {});

struct OpListing {
  std::string op;
  std::string reference;
  std::vector<std::string> dtypes;
  std::vector<std::string> backends;  ///< Those that it goes with, absent ones included.
  bool core = false;
};

struct BackendListing {
  std::string name;
  std::string absent;  ///< Empty if it is available.
  Env env;
};

struct Listing {
  std::vector<OpListing> ops;
  std::vector<BackendListing> backends;
  std::map<std::string, std::string> left_out;  ///< The core ops that have no record, and why.
};

/// What the job would run, without running it. Throws InputError.
Listing list_job(const Job& job);

}  // namespace crossref::harness
