// What a command prints, writes and exits with.
#include <unistd.h>

#include <cstdlib>

#include "cli/commands.h"
#include "opinfo/input_error.h"
#include "reference/text.h"
#include "reports/files.h"
#include "reports/render.h"
#include "reports/shell.h"

namespace crossref::cli {
namespace {

constexpr int skipped_status = 77;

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

}  // namespace

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

ReplayCommand replay_command(const Options& options) {
  ReplayCommand command{.program = options.caller.program};
  if (command.program.empty() && options.model.live) command.program = "python -m torch_crossref";
  const auto add = [&](std::string_view flag, const std::vector<std::string>& values) {
    for (const std::string& value : values)
      command.flags += text(" {}{}{}", flag, value.starts_with('-') ? "=" : " ", shell_word(value));
  };
  add("--load", options.loads);
  add("--import", options.imports);
  if (options.python) command.flags += " --python";
  add("-I", options.includes);
  add("-D", options.defines);
  add("--refuses", options.refuses);
  if (options.timeout) command.flags += text(" --timeout {}", *options.timeout);
  if (options.memory_limit_mib) command.flags += text(" --memory-limit {}", *options.memory_limit_mib);
  // A shipped entry that was off must not turn the failure into an expected one.
  if (options.no_expect) command.flags += " --no-expect";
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

int report_outcome(const Options& options, JobResult& outcome) {
  Report& report = outcome.report;
  const bool stdout_is_taken = options.json == "-" || options.junit == "-";
  TerminalStyle style{.colour = !options.caller.program.empty() && !stdout_is_taken &&
                                is_terminal(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr,
                      .verbose = options.verbose};
  try {
    style.replay_all = save_failures(report, options.failures, replay_command(options));
  } catch (const InputError& error) {
    // The report is worth more than the files, and holds the cases too.
    *options.caller.err << "crossref: " << error.what() << "; choose another folder with --failures\n";
  }
  if (!report.ops.empty())
    (report.model ? write_model_terminal : write_terminal)(
        report, style, stdout_is_taken ? *options.caller.err : *options.caller.out);
  write_output(options, options.json, [&](std::ostream& out) { write_json(report, out); });
  write_output(options, options.junit, [&](std::ostream& out) { write_junit(report, out); });

  const int status = exit_status(report);
  for (const auto& [backend, reason] : outcome.absent)
    *options.caller.err << text("crossref: skipped the backend {}: {}\n", backend, reason);
  if (!outcome.absent.empty() && (status == 0 || report.results.empty())) return skipped_status;
  if (status == 2)
    *options.caller.err << "crossref: nothing was checked: " << why_nothing(options, report) << '\n';
  if (status != 0 || outcome.unchecked.empty()) return status;
  *options.caller.err << "crossref: nothing was checked of " << join(outcome.unchecked, ", ") << '\n';
  return 2;
}

}  // namespace crossref::cli
