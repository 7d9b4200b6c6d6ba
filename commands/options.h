// A request for one command. The command line fills it from argv, and Python from keywords. to_job() checks
// the values, so both get the same errors.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "harness/run/run_job.h"
#include "reports/analysis/advice.h"

namespace crossref::commands {

enum class Command : uint8_t {
  run,
  replay,
  fuzz,
  shrink,
  mutate,
  model,
  bisect,
  compare,
  list,
  env,
  doctor,
  expect,
  merge,
  diff,
  show
};

/// In the order of Command.
inline constexpr std::array<std::string_view, 15> command_names = {
    "run",  "replay", "fuzz",   "shrink", "mutate", "model", "bisect", "compare",
    "list", "env",    "doctor", "expect", "merge",  "diff",  "show"};

/// Who makes the request, and where the output goes.
struct Caller {
  /// The quoted start of the commands that replay failures. If it is empty, they are replayed with check().
  std::string program;
  /// For a live module: the start of a shell command that tries out a replay command, in place of `program`.
  std::string rehearsal;
  /// For a live module: Python source that sets the caller's configuration of torch.compile.
  std::string compile_config;
  std::ostream* out = nullptr;
  std::ostream* err = nullptr;
  std::ostream* report = nullptr;  ///< If set, it gets the JSON report, whether or not `json` names a file.
  Reader reader = Reader::shell;
  /// The process exists only for this command. The run then handles Ctrl-C, keeps a journal, and remembers
  /// its failures for --last-failed.
  bool owns_process = false;
  bool colour = false;  ///< Whether `out` shows colours.
  /// Called as cases finish, and with null before the report is printed.
  std::function<void(const harness::Progress*)> on_progress;
};

struct ModelOptions {
  std::string path;
  std::string inputs;
  std::vector<std::string> replacements;
  std::vector<std::string> likes;
  std::string memory_format;
  bool fused = false;
  std::string package;
  bool live = false;  ///< The model is the module that Python's bisect() holds, so there is no `path`.
  std::string baseline;
  std::string save_run;
  std::string harvest;
  std::vector<std::string> layers;   ///< Globs of the modules to search. Empty means all.
  std::vector<std::string> mapping;  ///< For `compare`: OLD=NEW, the paths of two modules that are a pair.
  bool backward = false;             ///< For `compare`: the gradients are compared too.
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
  std::string arch;  ///< Of simcuda's device.
  std::vector<std::string> dtypes;
  std::vector<std::string> samples;
  std::string seed = "0";
  bool large = false;
  bool thorough = false;
  double seconds = 60;  ///< How long `fuzz` runs, or the longest that `shrink` spends on one case.
  std::string check;
  std::string output;
  std::string script;
  std::vector<std::string> loads;
  std::vector<std::string> includes;
  std::vector<std::string> defines;
  std::vector<std::string> gpu_flags;
  std::vector<std::string> imports;
  bool python = false;
  std::vector<std::string> op_db;
  std::string like;
  std::vector<std::string> specs;
  bool in_process = false;
  std::optional<int64_t> device;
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
  std::vector<std::string> not_covered;  ///< What the caller has left out of the cases, for the report.
  std::vector<std::string> settings;
  bool skip_absent = false;
  int workers = 0;  ///< 0 means one for each processor.
  std::optional<double> timeout;
  std::optional<int64_t> memory_limit_mib;
  std::string json;
  std::string junit;
  std::string html;
  std::string markdown;
  std::string failures = "failures";
  bool saves_failures = true;  ///< False for a trial run whose failures the user never sees.
  bool verbose = false;
  ModelOptions model;
  ExpectOptions expect;
};

}  // namespace crossref::commands
