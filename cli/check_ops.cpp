// The commands `run`, `replay` and `fuzz`.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "base/input_error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_state.h"

namespace crossref::cli {

using namespace harness;

namespace {

/// One line on a terminal, which is redrawn and then wiped. A log gets nothing.
class ProgressLine {
 public:
  ProgressLine(const Caller& caller, double seconds)
      : on_(!caller.program.empty() && is_terminal(STDERR_FILENO)), seconds_(seconds) {}
  ~ProgressLine() {
    if (drawn_) std::cerr << "\r\x1b[K" << std::flush;
  }

  void show(const Progress& progress) {
    const auto now = std::chrono::steady_clock::now();
    if (!on_ || (drawn_ && now - *drawn_ < std::chrono::milliseconds(100))) return;
    drawn_ = now;
    const double share = seconds_.count() > 0
                             ? std::min((now - start_) / seconds_, 1.0)
                             : static_cast<double>(progress.done) / static_cast<double>(progress.total);
    std::cerr << text("\r{:3}%  {} cases  {:.8}  {:.48}\x1b[K", static_cast<int>(100 * share), progress.cases,
                      progress.backend, progress.op)
              << std::flush;
  }

 private:
  bool on_;
  std::chrono::duration<double> seconds_;  ///< Zero unless time ends the run.
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::time_point> drawn_;
};

}  // namespace

int check_ops(const Options& options) {
  Job job = to_job(options);
  job.journal = journal_path(options, job);
  job.catches_signals = !options.caller.program.empty();
  JobResult outcome = [&] {
    ProgressLine line(options.caller, job.fuzz_seconds);
    return run_job(job, [&](const Progress& progress) { line.show(progress); });
  }();
  if (job.in_process)
    terminal_of(options)
        << "The kernels ran in this process, so a crash or a hang would not have been caught.\n\n";
  for (const std::string& note : outcome.notes) *options.caller.err << "crossref: " << note << '\n';
  if (!options.caller.program.empty()) remember_failures(outcome.report);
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

}  // namespace crossref::cli
