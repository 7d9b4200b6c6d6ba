#include <sched.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <set>

#include "cli/commands.h"
#include "harness/plan.h"
#include "harness/python/op_db.h"
#include "opinfo/case_file.h"
#include "opinfo/input_error.h"
#include "opinfo/settings.h"
#include "reference/text.h"
#include "reports/files.h"

namespace crossref::cli {
namespace {

namespace fs = std::filesystem;

int processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

uint64_t parse_seed(const std::string& word) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), seed);
  if (error != std::errc() || end != word.data() + word.size()) {
    throw InputError(text("--seed: expected a whole number from 0 to 2^64 - 1, got '{}'", word));
  }
  return seed;
}

void add_loads(const Options& options, Job& job) {
  const std::set<std::string> source_types = {".cu", ".hip", ".cpp", ".cc", ".cxx"};
  for (const std::string& path : options.loads) {
    std::error_code unknown;
    if (!fs::is_regular_file(path, unknown))
      throw InputError(text("{}: cannot load the library: there is no such file", path));
    (source_types.contains(lowercase(fs::path(path).extension().string())) ? job.sources.files
                                                                           : job.libraries)
        .push_back(path);
  }
  job.sources.includes = options.includes;
  job.sources.defines = options.defines;
}

/// A report needs a name for each case that no other of its op and dtype has.
void add_cases(const Options& options, Job& job) {
  for (const std::string& file : options.files)
    std::ranges::move(read_cases(file == "-" ? "/dev/stdin" : file), std::back_inserter(job.cases));
  if (!job.cases.empty() && !job.ops.empty()) {
    std::erase_if(job.cases,
                  [&](const Case& call) { return !selects_op(job, call.op) && !is_lent(job, call); });
    if (job.cases.empty())
      throw InputError(text("{}: there is no case of {}", join(options.files, ", "), join(job.ops, " or ")));
  }
  if (!options.op_db.empty()) {
    job.cases = op_db_cases(options.op_db, job, fs::path(options.failures) / "op_db", *options.caller.err);
    job.ops.clear();
  }
  std::map<std::tuple<std::string, std::optional<DType>, std::string>, int> uses;
  for (Case& call : job.cases) {
    if (call.sample.empty()) call.sample = call.origin;
    if (const int use = ++uses[{call.op, tested_dtype(call), call.sample}]; use > 1)
      call.sample += text("#{}", use);
  }
}

void add_tables(const Options& options, Job& job) {
  job.entries = shipped_entries();
  for (const std::string& table : options.tables)
    std::ranges::move(read_table(table), std::back_inserter(job.entries));
  if (options.no_expect) job.entries.clear();
}

}  // namespace

Job to_job(const Options& options) {
  Job job{.ops = options.ops,
          .only_loaded = options.only_loaded,
          .samples = options.samples,
          .seed = parse_seed(options.seed),
          .large = options.large,
          .skip_absent = options.skip_absent,
          .imports = options.imports,
          .like = canonical_op(options.like),
          .specs = options.specs,
          .workers = options.workers > 0 ? options.workers : processors(),
          .in_process = options.in_process};
  if (options.sample_set > 0) job.sample_set = options.sample_set;
  if (!(options.seconds > 0 && options.seconds < 1e9))
    throw InputError(text("--time: expected seconds above 0 and below 10^9, got {}", options.seconds));
  if (options.command == Command::fuzz) job.fuzz_seconds = options.seconds;
  if (options.command == Command::fuzz || options.thorough) job.crossings = 4;
  if (options.timeout && !(*options.timeout > 0))
    throw InputError(text("--timeout: expected seconds above 0, got {}", *options.timeout));
  for (const std::string& backend : options.backends) job.backends.push_back(lowercase(backend));
  const bool is_slow = options.large || std::ranges::count(job.backends, "inductor") > 0;
  job.timeout = options.timeout.value_or(is_slow ? 20 * job.timeout : job.timeout);
  static const int64_t usual_limit = memory_limit();
  memory_limit() = options.memory_limit_mib ? *options.memory_limit_mib << 20 : usual_limit;
  for (const std::string& spelling : options.dtypes) {
    const std::optional<DType> dtype = parse_dtype(spelling);
    if (!dtype) throw InputError("--dtype: " + unknown_name("dtype", spelling, dtype_names()));
    job.dtypes.push_back(*dtype);
  }
  for (const std::string& pattern : options.refuses) job.refuses.emplace_back(pattern, "--refuses");
  for (const std::string& assignment : options.settings) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos)
      throw InputError(text("--set: expected NAME=VALUE, got '{}'", assignment));
    set_setting(job.settings, assignment.substr(0, equals), assignment.substr(equals + 1), "--set");
  }
  add_loads(options, job);
  add_cases(options, job);
  add_tables(options, job);
  for (const std::string& path : {options.json, options.junit}) {
    if (!path.empty() && path != "-") require_writable(path);
  }
  return job;
}

}  // namespace crossref::cli
