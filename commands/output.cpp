// What a command prints, writes and exits with.
#include <algorithm>
#include <iterator>

#include "base/files.h"
#include "base/input_error.h"
#include "base/shell.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/live_replays.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/gaps.h"
#include "reports/render/render.h"
#include "reports/render/terminal_text.h"

namespace crossref::commands {

using namespace harness;

namespace {

constexpr int skipped_status = 77;

std::vector<std::string> report_paths(const Options& options) {
  return {options.json, options.junit, options.html, options.markdown};
}

std::string why_nothing(const Options& options, const Report& report) {
  if (report.model) return "no output of the model can be judged";
  if (count(report).total() > 0) return "every case was skipped";
  if (!report.ops.empty() && options.command == Command::fuzz) return "the ops have no samples to draw from";
  if (!report.ops.empty())
    return options.samples.empty() ? "the op can express none of the samples" : "no sample matches --sample";
  if (!options.like.empty() && options.ops.empty()) {
    return options.loads.empty() && options.imports.empty()
               ? "--like needs ops, from --load, --import or --op"
               : "--load or --import adds no op that has a kernel for the selected backends. An op is "
                 "registered with TORCH_LIBRARY or torch.library";
  }
  return text("none of the selected ops has a kernel for the selected backends{} (see `crossref list`)",
              options.dtypes.empty() ? "" : " and dtypes");
}

/// Workers word their reasons for the command line. What a kernel has said stays as it is.
void respell(Reader reader, Report& report) {
  if (reader == Reader::shell) return;
  for (Result& result : report.results) {
    if (result.skip != Skip::refused) {
      result.unchecked = respelt(reader, result.unchecked);
      if (result.status == Status::skip) result.note = respelt(reader, result.note);
    }
    for (SkippedCheck& skip : result.findings.skips) {
      if (skip.kind != Skip::refused) skip.reason = respelt(reader, skip.reason);
    }
    // Other failures may quote the kernel's own words.
    for (Failure& failure : result.findings.failures) {
      if (failure.check == Check::timeout) failure.message = respelt(reader, failure.message);
    }
  }
}

}  // namespace

bool takes_stdout(const Options& options) { return std::ranges::count(report_paths(options), "-") > 0; }

void require_outputs_writable(const Options& options) {
  std::vector<std::string> inputs;
  for (const auto* list : {&options.tables, &options.specs, &options.loads, &options.imports})
    inputs.insert(inputs.end(), list->begin(), list->end());
  std::ranges::copy_if(options.files, std::back_inserter(inputs), [&](const std::string& file) {
    // `report show` may apply other tables to a report and write it back to the same file.
    return file != "-" && (options.command != Command::show || file != options.json);
  });
  inputs.insert(inputs.end(), {options.model.path, options.model.inputs});
  std::erase(inputs, "");
  std::vector<std::string> outputs = report_paths(options);
  outputs.push_back(options.journal);
  std::erase_if(outputs, [](const std::string& path) { return path.empty() || path == "/dev/null"; });
  for (auto path = outputs.begin(); path != outputs.end(); ++path) {
    const auto is_it = [&](const std::string& other) { return is_same_file(*path, other); };
    if (std::any_of(outputs.begin(), path, is_it))
      throw InputError(text("{}: two reports would be written there", *path));
    if (std::ranges::any_of(inputs, is_it))
      throw InputError(text("{}: a report would replace this input", *path));
    if (*path != "-" && *path != options.journal) require_writable(*path);
  }
}

std::ostream& terminal_of(const Options& options) {
  return takes_stdout(options) ? *options.caller.err : *options.caller.out;
}

ReplayCommand replay_command(const Options& options, const Request& request) {
  ReplayCommand command{.program = options.caller.program};
  for (const std::string& word : request.replay_flags) command.flags += " " + shell_quote(word);
  // If the shipped tables were off in this run, they must not excuse the failure when it is replayed.
  if (!request.shipped_tables) command.flags += " --no-expect";
  return command;
}

void write_output(const Options& options, const std::string& path,
                  const std::function<void(std::ostream&)>& write) {
  if (path == "-") {
    write(*options.caller.out);
  } else if (!path.empty()) {
    write_file(path, write);
  }
}

void write_json_output(const Options& options, const std::function<void(std::ostream&)>& write) {
  if (options.caller.report != nullptr) write(*options.caller.report);
  write_output(options, options.json, write);
}

int report_outcome(const Options& options, JobResult& outcome) {
  Report& report = outcome.report;
  const Reader reader = options.caller.reader;
  respell(reader, report);
  TerminalStyle style{.colour = options.caller.colour && !takes_stdout(options),
                      .verbose = options.verbose,
                      .reader = reader};
  try {
    if (options.saves_failures)
      style.replay_all = save_failures(report, options.failures, replay_command(options, report.request));
  } catch (const InputError& error) {
    // The report holds the failing cases too, so it is still written.
    *options.caller.err << "crossref: " << error.what() << "; choose another folder with "
                        << option(reader, "--failures") << '\n';
  }
  if (report.model && !options.caller.rehearsal.empty())
    withdraw_passing_replays(options, report, style.replay_all);
  if (!report.ops.empty())
    (report.model ? write_model_terminal : write_terminal)(report, style, terminal_of(options));
  write_json_output(options, [&](std::ostream& out) { write_json(report, out, reader); });
  write_output(options, options.junit, [&](std::ostream& out) { write_junit(report, out, reader); });
  write_output(options, options.html,
               [&](std::ostream& out) { write_html(report, style.replay_all, out, reader); });
  write_output(options, options.markdown, [&](std::ostream& out) { write_markdown(report, out, reader); });

  const int status = exit_status(report);
  for (const auto& [backend, reason] : report.absent)
    *options.caller.err << text("crossref: skipped the backend {}: {}\n", backend, reason);
  if (!report.partial.empty()) return status;
  if (!report.absent.empty() && (status == 0 || report.results.empty())) return skipped_status;
  // The report of a comparison says itself what was left unchecked.
  if (report.model && report.model->compared) return status;
  const std::vector<Gap> gaps = find_gaps(report, reader);
  if (status == 2 && (gaps.empty() || count(report).worst() == Status::skip))
    *options.caller.err << "crossref: nothing was checked: " << respelt(reader, why_nothing(options, report))
                        << '\n';
  for (const Gap& gap : gaps) *options.caller.err << "crossref: " << printable(gap.message) << '\n';
  return status;
}

}  // namespace crossref::commands
