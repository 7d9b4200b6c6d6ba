// What a command prints, writes and exits with.
#include <unistd.h>

#include <cstdlib>
#include <iostream>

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
  if (!report.results.empty()) return "every case was skipped";
  if (!report.ops.empty())
    return options.samples.empty() ? "the op can express none of the samples" : "no sample matches --sample";
  if (!options.like.empty() && options.ops.empty()) {
    return options.loads.empty() ? "--like needs ops, from --load or --op"
                                 : "--load adds no op that has a kernel for the selected backends. An op is "
                                   "registered with TORCH_LIBRARY";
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
  ReplayCommand command{.program = shell_word(options.program)};
  const auto add = [&](std::string_view flag, const std::vector<std::string>& values) {
    for (const std::string& value : values)
      command.flags += text(" {}{}{}", flag, value.starts_with('-') ? "=" : " ", shell_word(value));
  };
  add("--load", options.loads);
  add("-I", options.includes);
  add("-D", options.defines);
  add("--refuses", options.refuses);
  if (options.timeout) command.flags += text(" --timeout {}", *options.timeout);
  if (options.memory_limit_mib) command.flags += text(" --memory-limit {}", *options.memory_limit_mib);
  // A shipped entry that was off must not turn the failure into an expected one.
  if (options.no_expect) command.flags += " --no-expect";
  return command;
}

void write_output(const std::string& path, const std::function<void(std::ostream&)>& write) {
  if (path == "-") {
    write(std::cout);
  } else if (!path.empty()) {
    write_file(path, write);
  }
}

int report_outcome(const Options& options, JobResult& outcome) {
  Report& report = outcome.report;
  const bool stdout_is_taken = options.json == "-" || options.junit == "-";
  TerminalStyle style{
      .colour = !stdout_is_taken && is_terminal(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr,
      .verbose = options.verbose};
  try {
    style.replay_all = save_failures(report, options.failures, replay_command(options));
  } catch (const InputError& error) {
    // The report is worth more than the files, and holds the cases too.
    std::cerr << "crossref: " << error.what() << "; choose another folder with --failures\n";
  }
  if (!report.ops.empty())
    (report.model ? write_model_terminal : write_terminal)(report, style,
                                                           stdout_is_taken ? std::cerr : std::cout);
  write_output(options.json, [&](std::ostream& out) { write_json(report, out); });
  write_output(options.junit, [&](std::ostream& out) { write_junit(report, out); });

  const int status = exit_status(report);
  for (const auto& [backend, reason] : outcome.absent)
    std::cerr << text("crossref: skipped the backend {}: {}\n", backend, reason);
  if (!outcome.absent.empty() && (status == 0 || report.results.empty())) return skipped_status;
  if (status == 2) std::cerr << "crossref: nothing was checked: " << why_nothing(options, report) << '\n';
  if (status != 0 || outcome.unchecked.empty()) return status;
  std::cerr << "crossref: nothing was checked of " << join(outcome.unchecked, ", ") << '\n';
  return 2;
}

}  // namespace crossref::cli
