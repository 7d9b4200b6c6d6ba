#include <sched.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <set>
#include <unordered_map>

#include "base/file_bytes.h"
#include "base/files.h"
#include "base/input_error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/run_state.h"
#include "harness/run/driver_state.h"
#include "harness/run/plan.h"
#include "harness/tools/op_db.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/domain.h"
#include "opinfo/case/settings.h"
#include "opinfo/spec/spec.h"
#include "reports/results/identity.h"

namespace crossref::commands {

using namespace harness;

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

Shard parse_shard(const std::string& word) {
  Shard shard;
  const char* end = word.data() + word.size();
  const auto [slash, first] = std::from_chars(word.data(), end, shard.index);
  const bool has_both =
      first == std::errc() && slash != end && *slash == '/' &&
      std::from_chars(slash + 1, end, shard.count) == std::from_chars_result{end, std::errc()};
  if (!has_both || shard.index < 1 || shard.index > shard.count)
    throw InputError(text("--shard: expected I/N with I from 1 to N, such as 2/8, got '{}'", word));
  return shard;
}

/// Identifies a file by its name and content. The folder is left out, since it may differ between machines.
std::string digest(const fs::path& file, std::string_view content) {
  return text("{}({})", file.filename().string(), hex_digest(content));
}

Env selection_of(const Options& options, const Job& job) {
  Env selection;
  const auto add = [&](const std::string& flag, std::vector<std::string> values) {
    std::ranges::sort(values);
    if (std::string joined = join(values, " "); !joined.empty()) selection[flag] = std::move(joined);
  };
  const auto add_files = [&](const std::string& flag, std::vector<std::string> files,
                             std::size_t limit = SIZE_MAX) {
    for (std::string& file : files) {
      std::error_code unknown;
      if (MemoryFile::find(file) || fs::is_regular_file(file, unknown))
        file = digest(file, FileBytes(file, limit).view());
    }
    add(flag, std::move(files));
  };
  std::vector<std::string> dtypes;
  dtypes.reserve(job.dtypes.size());
  for (const DType dtype : job.dtypes) dtypes.emplace_back(name(dtype));
  add("op", job.ops);
  add("dtype", dtypes);
  // The globs are joined with spaces, so a space inside one becomes '?', which matches it too.
  std::vector<std::string> samples = job.samples;
  for (std::string& glob : samples) std::ranges::replace(glob, ' ', '?');
  add("sample", samples);
  add("accepts", words_of(job.accepts));
  add("like", {job.like});
  add("refuses", options.refuses);
  add("op-db", options.op_db);
  add("define", options.defines);
  add("gpu-flag", options.gpu_flags);
  add("set", options.settings);
  if (options.memory_limit_mib) add("memory-limit", {std::to_string(*options.memory_limit_mib)});
  // The backends are not sorted, since their order decides how the work is split into shards.
  add("backend", {join(job.backends, " ")});
  add_files("example", options.examples);
  add_files("load", options.loads);
  add_files("import", options.imports);
  add_files("spec", options.specs, max_spec_bytes);
  for (const auto& [flag, is_on] : {std::pair{"loaded", job.only_loaded},
                                    {"large", job.large},
                                    {"thorough", options.thorough},
                                    {"fuzz", job.fuzz_seconds > 0}})
    add(flag, {is_on ? "on" : ""});
  return selection;
}

/// The flags that a saved case does not hold itself.
std::vector<std::string> replay_flags(const Options& options) {
  std::vector<std::string> words;
  const auto add = [&](const std::string& flag, const std::vector<std::string>& values) {
    for (const std::string& value : values) {
      if (!value.starts_with('-')) words.push_back(flag);
      words.push_back(value.starts_with('-') ? text("{}={}", flag, value) : value);
    }
  };
  add("--load", options.loads);
  add("--import", options.imports);
  // A run on op_db is always under Python, so its failures must be replayed there too.
  if (options.python || !options.op_db.empty()) words.emplace_back("--python");
  add("-I", options.includes);
  add("-D", options.defines);
  add("--gpu-flag", options.gpu_flags);
  // The command must also work outside `crossref simulate`.
  if (const std::string arch = simulated_architecture(); !arch.empty() && arch != "sm_80")
    add("--arch", {arch});
  add("--refuses", options.refuses);
  if (options.timeout) add("--timeout", {text("{}", *options.timeout)});
  if (options.memory_limit_mib) add("--memory-limit", {std::to_string(*options.memory_limit_mib)});
  return words;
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
  job.sources.gpu_flags = options.gpu_flags;
}

/// Reads the cases to replay, and gives each a name that is unique within its op and dtype, as reports need.
void add_cases(const Options& options, Job& job) {
  if (options.last_failed || !options.failed_in.empty()) return take_failed_cases(options, job);
  for (const std::string& given : options.files) {
    const std::string file = given == "-" ? "/dev/stdin" : given;
    const FileBytes bytes(file);
    std::vector<Case> cases = parse_cases(bytes.view(), file);
    if (job.cases.empty()) {
      job.cases = std::move(cases);
    } else {
      std::ranges::move(cases, std::back_inserter(job.cases));
    }
    job.request.selection["cases"] += digest(file, bytes.view());
  }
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
  std::unordered_map<std::string, int> uses(job.cases.size());
  for (Case& call : job.cases) {
    if (call.sample.empty()) call.sample = call.origin;
    const std::optional<DType> dtype = tested_dtype(call);
    if (const int use = ++uses[text("{} {} {}", call.op, dtype ? name(*dtype) : "", call.sample)]; use > 1)
      call.sample += text("#{}", use);
  }
}

}  // namespace

void take_tables(const Options& options, Request& request) {
  request.shipped_tables = !options.no_expect;
  request.tables.clear();
  for (const std::string& table : options.tables) request.tables.push_back(read_table(table));
  if (options.no_expect) request.tables.clear();
}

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
          .chose_workers = options.workers > 0,
          .in_process = options.in_process};
  for (const std::string& word : options.accepts) narrow(job.accepts, word, "--accepts");
  if (!(options.seconds > 0 && options.seconds < 1e9))
    throw InputError(text("--time: expected seconds above 0 and below 10^9, got {}", options.seconds));
  if (options.command == Command::fuzz) job.fuzz_seconds = options.seconds;
  if (options.command == Command::fuzz || options.thorough) job.crossings = 4;
  if (options.timeout && !(*options.timeout > 0))
    throw InputError(text("--timeout: expected seconds above 0, got {}", *options.timeout));
  for (const std::string& backend : options.backends) job.backends.push_back(lowercase(backend));
  if (!options.arch.empty()) {
    const std::string wanted = chosen_architecture(options.arch).name, running = simulated_architecture();
    if (std::ranges::count(job.backends, "simcuda") > 0 && !running.empty() && running != wanted)
      throw InputError(
          text("--arch {}: this process is on an {}, so the kernel must run in workers", wanted, running));
  }
  const bool is_slow = options.large || std::ranges::any_of(job.backends, [](const std::string& backend) {
                         return backend.starts_with("inductor");
                       });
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
  for (const std::string& file : options.examples)
    std::ranges::move(read_cases(file), std::back_inserter(job.examples));
  add_loads(options, job);
  if (!options.shard.empty()) job.shard = parse_shard(options.shard);
  job.resume = options.resume;
  if (options.device) job.device = static_cast<int>(*options.device);
  job.request = {.selection = selection_of(options, job),
                 .replay_flags = replay_flags(options),
                 .not_covered = options.not_covered};
  add_cases(options, job);
  take_tables(options, job.request);
  job.entries = entries_of(job.request);
  require_outputs_writable(options);
  return job;
}

Job to_job_on_one_backend(const Options& options) {
  Job job = to_job(options);
  if (job.backends.size() > 1) throw InputError("--backend: this command takes one backend");
  if (job.backends.empty()) job.backends = {"cpu"};
  return job;
}

}  // namespace crossref::commands
