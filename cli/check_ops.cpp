// The commands `run` and `replay`.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "cli/commands.h"
#include "reference/text.h"

namespace crossref::cli {
namespace {

/// One line on a terminal, which is redrawn and then wiped. A log gets nothing.
class ProgressLine {
 public:
  explicit ProgressLine(const Caller& caller) : on_(!caller.program.empty() && is_terminal(STDERR_FILENO)) {}
  ~ProgressLine() {
    if (drawn_) std::cerr << "\r\x1b[K" << std::flush;
  }

  void show(const Progress& progress) {
    const auto now = std::chrono::steady_clock::now();
    if (!on_ || (drawn_ && now - *drawn_ < std::chrono::milliseconds(100))) return;
    drawn_ = now;
    std::cerr << text("\r{:3}%  {} cases  {:.8}  {:.48}\x1b[K", 100 * progress.done / progress.total,
                      progress.cases, progress.backend, progress.op)
              << std::flush;
  }

 private:
  bool on_;
  std::optional<std::chrono::steady_clock::time_point> drawn_;
};

}  // namespace

int check_ops(const Options& options) {
  const Job job = to_job(options);
  JobResult outcome = [&] {
    ProgressLine line(options.caller);
    return run_job(job, [&](const Progress& progress) { line.show(progress); });
  }();
  if (job.in_process)
    *options.caller.out
        << "The kernels ran in this process, so a crash or a hang would not have been caught.\n\n";
  return report_outcome(options, outcome);
}

}  // namespace crossref::cli
