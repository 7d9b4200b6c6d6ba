// The commands on stored reports: `report merge`, `report diff` and `report show`.
#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "reports/analysis/diff.h"
#include "reports/analysis/merge.h"
#include "reports/render/report_reader.h"

namespace crossref::commands {

using namespace harness;

namespace {

bool names_tables(const Options& options) { return options.no_expect || !options.tables.empty(); }

/// Applies the tables that the options name, or else those that the report's own run had.
void judge_again(const Options& options, Report& report) {
  if (names_tables(options)) take_tables(options, report.request);
  apply_tables(entries_of(report.request), report);
}

}  // namespace

int merge_reports(const Options& options) {
  require_outputs_writable(options);
  std::vector<NamedReport> shards;
  shards.reserve(options.files.size());
  for (const std::string& file : options.files) shards.push_back({file, read_report(file)});
  JobResult outcome{.report = merge_shards(std::move(shards))};
  judge_again(options, outcome.report);
  return report_outcome(options, outcome);
}

int show_report(const Options& options) {
  require_outputs_writable(options);
  JobResult outcome{.report = read_report(options.files.at(0))};
  if (names_tables(options)) judge_again(options, outcome.report);
  return report_outcome(options, outcome);
}

int compare_reports(const Options& options) {
  require_outputs_writable(options);
  const Report before = read_report(options.files.at(0));
  const Report after = read_report(options.files.at(1));
  const Diff diff = diff_reports(before, after);
  write_diff(diff, options.verbose, terminal_of(options));
  write_json_output(options, [&](std::ostream& out) { write_diff_json(diff, out); });
  if (std::ranges::count(diff.cases, Change::broke, &ChangedCase::change) > 0) return 1;
  if (diff.in_both == 0) throw InputError("the reports have no case in common, so nothing was compared");
  if (!after.partial.empty())
    throw InputError(text("{}: it is partial, so more may have broken", options.files[1]));
  if (after.shard && (!before.shard || before.shard->index != after.shard->index ||
                      before.shard->count != after.shard->count))
    throw InputError(
        text("{}: it is one shard, so more may have broken. Merge the shards first", options.files[1]));
  if (count(after).worst() == Status::skip)
    throw InputError(text("{}: its run checked nothing", options.files[1]));
  return 0;
}

}  // namespace crossref::commands
