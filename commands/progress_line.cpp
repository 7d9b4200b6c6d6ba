#include "commands/progress_line.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "base/text.h"
#include "reports/render/terminal_text.h"

namespace crossref::commands {

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void ProgressLine::follow(Caller& caller) {
  if (!is_terminal(STDERR_FILENO)) return;
  caller.on_progress = [this](const harness::Progress* progress) {
    progress != nullptr ? show(*progress) : erase();
  };
}

void ProgressLine::erase() {
  if (drawn_) std::cerr << "\r\x1b[K" << std::flush;
  drawn_.reset();
}

void ProgressLine::show(const harness::Progress& progress) {
  const auto now = std::chrono::steady_clock::now();
  if (drawn_ && now - *drawn_ < std::chrono::milliseconds(100)) return;
  drawn_ = now;
  const double share = seconds_.count() > 0
                           ? std::min((now - start_) / seconds_, 1.0)
                           : static_cast<double>(progress.done) / static_cast<double>(progress.total);
  const std::string what = progress.run.empty() ? text("{} cases  {:.8}", progress.cases, progress.backend)
                                                : std::string(progress.run);
  std::cerr << text("\r{:3}%  {}  {:.48}\x1b[K", static_cast<int>(100 * share), what,
                    printable(std::string(progress.op)))
            << std::flush;
}

}  // namespace crossref::commands
