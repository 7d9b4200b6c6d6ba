// The commands `run`, `replay` and `fuzz`.
#include <filesystem>

#include "base/input_error.h"
#include "commands/commands.h"
#include "commands/run_state.h"

namespace crossref::commands {

using namespace harness;

int check_ops(const Options& options) {
  Job job = to_job(options);
  job.journal = journal_path(options, job);
  job.catches_signals = options.caller.owns_process;
  const auto show = [&](const Progress* progress) {
    if (options.caller.on_progress) options.caller.on_progress(progress);
  };
  JobResult outcome = run_job(job, [&](const Progress& progress) { show(&progress); });
  show(nullptr);
  if (job.in_process)
    terminal_of(options)
        << "The kernels ran in this process, so a crash or a hang would not have been caught.\n\n";
  for (const std::string& note : outcome.notes) *options.caller.err << "crossref: " << note << '\n';
  if (options.caller.owns_process) remember_failures(outcome.report);
  const auto advise = [&] {
    if (!outcome.journal.empty())
      *options.caller.err << "crossref: to go on, give the same command with --resume\n";
  };
  int status = 0;
  try {
    status = report_outcome(options, outcome);
  } catch (const InputError& error) {
    *options.caller.err << "crossref: " << error.what() << '\n';
    advise();
    return 2;
  }
  std::error_code ignored;
  if (!outcome.report.partial.empty()) {
    advise();
  } else if (!outcome.journal.empty()) {
    std::filesystem::remove(outcome.journal, ignored);
  }
  constexpr int by_signal = 128;
  return outcome.signal != 0 ? by_signal + outcome.signal : status;
}

}  // namespace crossref::commands
