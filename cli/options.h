// The command line, as typed. to_job() gives it meaning.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace crossref::cli {

enum class Command : uint8_t {
  run,
  replay,
  fuzz,
  shrink,
  mutate,
  model,
  bisect,
  list,
  env,
  expect,
  merge,
  diff,
  show
};

struct Caller {
  /// Quoted, for the commands that failures print. Empty for Python's functions, which draw no progress line.
  std::string program;
  std::ostream* out = nullptr;
  std::ostream* err = nullptr;
};

struct ModelOptions {
  std::string path;
  std::string inputs;
  std::vector<std::string> replacements;
  std::vector<std::string> likes;
  std::string memory_format;
  bool fused = false;
  std::string package;
  bool live = false;
  std::string baseline;
  std::string save_run;
  std::string harvest;
};

struct ExpectOptions {
  std::string table;
  std::string reason;
  std::string link;
  std::vector<std::string> env;
  bool prune = false;
  bool dry_run = false;
};

struct Options {
  Command command = Command::run;
  Caller caller;
  std::vector<std::string> files;
  std::vector<std::string> ops;
  bool only_loaded = false;
  std::vector<std::string> backends;
  std::vector<std::string> dtypes;
  std::vector<std::string> samples;
  std::string seed = "0";
  bool large = false;
  bool thorough = false;
  double seconds = 60;  ///< For `fuzz`, and the most for shrinking one case.
  std::string check;
  std::string output;
  std::string script;
  std::vector<std::string> loads;
  std::vector<std::string> includes;
  std::vector<std::string> defines;
  std::vector<std::string> imports;
  bool python = false;
  std::vector<std::string> op_db;
  std::string like;
  std::vector<std::string> specs;
  bool in_process = false;
  std::string shard;
  std::string journal;
  bool resume = false;
  bool last_failed = false;
  std::string failed_in;
  std::vector<std::string> tables;
  bool no_expect = false;
  std::vector<std::string> refuses;
  std::vector<std::string> accepts;
  std::vector<std::string> examples;
  std::vector<std::string> not_covered;  ///< From Python, for the end of the report.
  std::vector<std::string> settings;
  bool skip_absent = false;
  int workers = 0;  ///< 0 is one for each processor.
  std::optional<double> timeout;
  std::optional<int64_t> memory_limit_mib;
  std::string json;
  std::string junit;
  std::string html;
  std::string markdown;
  std::string failures = "failures";
  bool verbose = false;
  bool advises_flags = false;  ///< The caller is Python, but its user has typed flags.
  ModelOptions model;
  ExpectOptions expect;
};

/// The exit status, if there is no command to run: 0 after --help, and 2 after bad usage.
std::optional<int> parse_options(std::vector<std::string> words, Options& options);

}  // namespace crossref::cli
