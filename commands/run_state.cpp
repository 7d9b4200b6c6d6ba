#include "commands/run_state.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/files.h"
#include "base/input_error.h"
#include "base/text.h"
#include "harness/run/case_runner.h"
#include "harness/run/plan.h"
#include "opinfo/case/case_file.h"
#include "reports/render/render.h"
#include "reports/render/report_reader.h"
#include "reports/render/terminal_text.h"
#include "reports/results/identity.h"

namespace crossref::commands {

using namespace harness;

namespace {

namespace fs = std::filesystem;

fs::path state_file(const std::string& key, std::string_view extension) {
  std::error_code unknown;
  return cache_folder() / "runs" /
         file_name("run", extension, fs::current_path(unknown).string() + "\n" + key);
}

fs::path last_failures() { return state_file("", ".json"); }

void remove_old_files(const fs::path& folder) {
  constexpr std::chrono::days kept{14};
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    if (file.last_write_time(ignored) < fs::file_time_type::clock::now() - kept) fs::remove(file, ignored);
  }
}

bool is_selected(const Job& job, const Result& result) {
  const auto is_its_dtype = [&](DType dtype) { return name(dtype) == result.dtype; };
  return (job.ops.empty() || selects_op(job, result.op)) && selects_sample(job, result.sample) &&
         (job.dtypes.empty() || std::ranges::any_of(job.dtypes, is_its_dtype)) &&
         (job.backends.empty() || std::ranges::count(job.backends, result.backend) > 0);
}

std::vector<Result> earlier_failures() {
  std::error_code unknown;
  if (!fs::exists(last_failures(), unknown)) return {};
  try {
    return read_report(last_failures()).results;
  } catch (const InputError&) {
    // A damaged cache is no reason to fail the run.
    return {};
  }
}

/// Removes the earlier failures that this run has checked again. If it ran all of an op's samples in a dtype,
/// it removes all failures there, since a sample may no longer exist. Returns whether it removed any.
bool drop_settled(const Report& report, std::vector<Result>& failures) {
  const auto unit_of = [](const Result& result) {
    return join({result.op, result.backend, result.dtype}, "\n");
  };
  std::set<std::string_view> ops;
  for (const Result& failure : failures) ops.insert(failure.op);
  std::set<std::string> settled;
  for (const OpSummary& summary : summarize(report)) {
    if (!ops.contains(summary.run->op)) continue;
    for (const Result* result : summary.results) {
      if (result->status != Status::skip || result->skip == Skip::refused)
        settled.insert(summary.run->all_samples ? unit_of(*result) : case_key(*result));
    }
  }
  return std::erase_if(failures, [&](const Result& failure) {
           return failure.case_json.empty() || settled.contains(case_key(failure)) ||
                  settled.contains(unit_of(failure));
         }) > 0;
}

}  // namespace

std::string journal_path(const Options& options, const Job& job) {
  if (!options.journal.empty()) return options.journal;
  // A call from Python cannot be resumed, and a fuzzing run has no fixed list of cases to finish.
  if (!options.caller.owns_process || job.fuzz_seconds > 0) return "";
  std::error_code unknown;
  const bool is_file = !options.json.starts_with("/dev/") && !options.json.starts_with("/proc/") &&
                       !fs::is_other(options.json, unknown);
  if (!options.json.empty() && options.json != "-" && is_file) return options.json + ".journal";
  std::string key = text("{} {} {}", job.seed, options.shard, join(options.settings, " "));
  for (const auto& [flag, value] : job.request.selection) key += text("\n{} {}", flag, value);
  const fs::path path = state_file(key, ".journal");
  fs::create_directories(path.parent_path(), unknown);
  return options.resume || access(path.parent_path().c_str(), W_OK) == 0 ? path : "";
}

void remember_failures(const Report& report) {
  Report failures{.env = report.env, .seed = report.seed, .results = earlier_failures()};
  const bool settles_some = !failures.results.empty() && drop_settled(report, failures.results);
  if (!settles_some && count(report)[Status::fail] == 0) return;
  std::ranges::copy_if(report.results, std::back_inserter(failures.results),
                       [](const Result& result) { return result.status == Status::fail; });
  std::error_code ignored;
  if (failures.results.empty()) {
    fs::remove(last_failures(), ignored);
    return;
  }
  remove_old_files(last_failures().parent_path());
  add_op_runs(failures);
  try {
    write_file(last_failures(), [&](std::ostream& out) { write_json(failures, out); });
  } catch (const InputError&) {
    // The run does not need the cache, but an older list must not be mistaken for this run's.
    fs::remove(last_failures(), ignored);
  }
}

void take_failed_cases(const Options& options, Job& job) {
  const fs::path path = options.failed_in.empty() ? last_failures() : fs::path(options.failed_in);
  std::error_code unknown;
  if (options.failed_in.empty() && !fs::exists(path, unknown))
    throw InputError(
        "--last-failed: the runs in this folder have left no failing case, so there is nothing to check");
  const std::string origin = options.failed_in.empty() ? "the last run" : options.failed_in;
  std::set<std::string> backends;
  std::set<std::string> taken;
  for (const Result& result : read_report(path).results) {
    if (result.status != Status::fail || !is_selected(job, result)) continue;
    if (result.case_json.empty()) {
      *options.caller.err << printable(
          text("crossref: {} {} {} has no case of its own, so it is not run again\n", result.op, result.dtype,
               result.sample));
      continue;
    }
    backends.insert(result.backend);
    std::vector<std::string> stored = result.sequel;
    stored.insert(stored.begin(), result.case_json);
    for (const std::string& line : stored) {
      Case call = parse_cases(line, origin).at(0);
      job.only.insert(case_key(empty_result(call, result.backend)));
      if (taken.insert(line).second) job.cases.push_back(std::move(call));
    }
  }
  if (job.cases.empty())
    throw InputError(
        text("{}: no failing case is among those selected, so there is nothing to check", origin));
  job.backends = {backends.begin(), backends.end()};
  job.request.selection["failed-in"] = hex_digest(join({taken.begin(), taken.end()}, "\n"));
}

}  // namespace crossref::commands
