// The command `expect`.
#include <algorithm>
#include <filesystem>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "harness/run/plan.h"
#include "reports/analysis/digest.h"
#include "reports/render/report_reader.h"
#include "reports/render/terminal_text.h"
#include "reports/tables/table_editor.h"

namespace crossref::commands {

using namespace harness;

namespace {

namespace fs = std::filesystem;

/// The entries of the run's tables, except for the table that is being edited.
std::vector<Entry> other_entries(Request request, const fs::path& table) {
  std::error_code unknown;
  std::erase_if(request.tables, [&](const TableText& other) {
    return fs::path(other.name).lexically_normal() == table.lexically_normal() ||
           fs::equivalent(other.name, table, unknown);
  });
  std::vector<Entry> entries = entries_of(request);
  // In crossref's own checkout, the file may be one of those that are built in.
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.shipped && fs::equivalent(entry.place.substr(0, entry.place.find(':')), table, unknown);
  });
  return entries;
}

}  // namespace

int expect_failures(const Options& options) {
  const ExpectOptions& given = options.expect;
  if (given.prune && given.table.empty()) throw InputError("--prune: name the table with --table");
  Report report = read_report(options.files.at(0));
  std::error_code unknown;
  const bool exists = !given.table.empty() && (given.prune || fs::exists(given.table, unknown));
  const std::string before(exists ? FileBytes(given.table).view() : "");
  std::vector<Entry> entries = before.empty() ? std::vector<Entry>() : parse_table(before, given.table);
  const std::size_t own = entries.size();
  std::ranges::move(other_entries(report.request, given.table), std::back_inserter(entries));
  if (!options.backends.empty()) {
    const auto is_other = [&](const auto& row) {
      return std::ranges::count(options.backends, row.backend, lowercase) == 0;
    };
    std::erase_if(report.ops, is_other);
    std::erase_if(report.results, is_other);
  }
  std::vector<const Entry*> stale = apply_tables(entries, report);
  const Job selection{.ops = options.ops};
  std::erase_if(stale, [&](const Entry* entry) {
    return entry >= entries.data() + own || (!options.ops.empty() && !selects_op(selection, entry->op));
  });

  const bool has_reason = given.reason.find_first_not_of(" \t\r\n") != std::string::npos;
  std::vector<Proposal> added;
  if (has_reason || !given.prune)
    added = propose_entries(report, options.ops, {given.reason, given.link, given.env});
  if (!added.empty() && !has_reason) {
    throw InputError(
        text("{}: it takes {} to expect its failures. Say why they happen with --reason, or give --prune to "
             "only take out stale entries",
             options.files[0], counted(std::ssize(added), "entry", "entries")));
  }
  const std::string after = edit_table(before, given.table, stale, added);
  if (!after.empty())
    parse_table(after, given.table.empty() ? "the new table" : given.table + ", as it would be");
  const bool prints = given.table.empty() || given.dry_run;
  if (prints) {
    *options.caller.out << after;
  } else if (!stale.empty() || !added.empty()) {
    write_file(given.table, [&](std::ostream& out) { out << after; });
  }
  std::string lines;
  for (const Entry* entry : stale)
    lines += text("- {}  {}  {}  ({})\n", entry->op, entry->backend, name(entry->check), entry->place);
  for (const Proposal& entry : added)
    lines += text("+ {}  {}  {}\n", entry.op, entry.backend, name(entry.check));
  lines += text("{} {}, {} stale\n", counted(std::ssize(added), "entry", "entries"),
                prints ? "proposed" : "added", stale.size());
  *(prints ? options.caller.err : options.caller.out) << printable(lines);
  return 0;
}

}  // namespace crossref::commands
